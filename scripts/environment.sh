# Sourced by spark-submit.sh and tests/run.sh. `prepare EXTRA...` checks for Java and Python, installs the package with
# those extras at the versions of constraints.txt into .venv, once, and sets $python.
# WIDEMARGIN_PYTHON names a Python that already has everything; then nothing is installed.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

fail() {
    echo "widemargin: $*" >&2
    exit 1
}

check_java() {
    local remedy="install Java 17 or later (apt install openjdk-17-jre-headless, or brew install openjdk@17) or set JAVA_HOME"
    local said
    said=$("${JAVA_HOME:+$JAVA_HOME/bin/}java" -version 2>&1) || fail "Spark needs Java, and none runs: $remedy"
    [[ $said =~ version\ \"([0-9]+) && ${BASH_REMATCH[1]} -ge 17 ]] || fail "this Java is too old for Spark: $remedy"
}

find_python() {
    local name
    for name in python3 python3.13 python3.12 python3.11 python; do
        if "$name" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$name"
            return
        fi
    done
    fail "Python 3.11 or later is needed: apt install python3 python3-venv, or brew install python@3.12"
}

install() {
    local venv=$1 extras=$2 base index
    if ! "$python" -m pip --version >/dev/null 2>&1; then
        base=$(find_python) || exit 1
        "$base" -m venv --clear "$venv" || fail "Python cannot make a virtual environment: apt install python3-venv"
    fi
    echo "widemargin: installing into $venv, which is needed only once" >&2
    # uv installs in a fraction of pip's time, but does not read pip's settings.
    index=${PIP_INDEX_URL:-$("$python" -m pip config get global.index-url 2>/dev/null || true)}
    [[ -z $index ]] || export UV_DEFAULT_INDEX=${UV_DEFAULT_INDEX:-$index}
    (
        cd "$root" &&
            "$python" -m pip install --quiet --disable-pip-version-check --constraint constraints.txt uv &&
            "$venv/bin/uv" pip install --quiet --python "$python" --constraint constraints.txt --editable ".[$extras]"
    ) || fail "the installation failed for the reason above; run this again once it is mended"
}

prepare() {
    check_java
    # The Spark that runs is the one that Delta was chosen for. A cluster's settings still count.
    if [[ -n ${SPARK_HOME:-} && -d $SPARK_HOME/conf ]]; then
        export SPARK_CONF_DIR=${SPARK_CONF_DIR:-$SPARK_HOME/conf}
    fi
    unset SPARK_HOME
    if [[ -n ${WIDEMARGIN_PYTHON:-} ]]; then
        python=$WIDEMARGIN_PYTHON
        return
    fi
    local venv=$root/.venv stamp extra missing=""
    python=$venv/bin/python
    unset PYTHONDONTWRITEBYTECODE # uv compiles nothing, and without bytecode every start takes seconds longer
    stamp=$(echo "$root" | cat - "$root/pyproject.toml" "$root/constraints.txt" | cksum)
    for extra in "$@"; do
        [[ -x $python && $(cat "$venv/installed-$extra" 2>/dev/null) == "$stamp" ]] || missing=$missing,$extra
    done
    if [[ -n $missing ]]; then
        install "$venv" "${missing#,}" >&2
        for extra in "$@"; do echo "$stamp" >"$venv/installed-$extra"; done
    fi
}
