#!/usr/bin/env bash
# Installs what the tests need, then runs the linters and the whole suite. With arguments, runs only `pytest ARGUMENTS`.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/../scripts/environment.sh"

prepare spark images test
cd "$root"
if [[ $# -eq 0 ]]; then
    "$python" -m ruff check .
    "$python" -m ruff format --check .
    "$python" -m mypy
    "$(dirname "$(command -v "$python")")/lint-imports"
fi
exec "$python" -m pytest "$@"
