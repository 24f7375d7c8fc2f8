#!/usr/bin/env bash
# ./spark-submit.sh [Spark options] COMMAND [options]
#
# Runs a widemargin command from this checkout, and on first use installs what it needs. Spark is local unless --master
# names a cluster, to which the package is then shipped. Try: ./spark-submit.sh demo
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/scripts/environment.sh"

extras=(spark)
for word in "$@"; do
    [[ $word != extract ]] || extras+=(images)
done
prepare "${extras[@]}"
export SPARK_CONF_DIR=${SPARK_CONF_DIR:-$root/conf}
# Python starts first and calls spark-submit itself, so that a mistake is refused before a JVM has started.
exec "$python" -P -m widemargin.cli "$@"
