# shellcheck shell=bash
# What the scripts share: toolchain checks, the release build, and the pinned tools of the tests.
# Everything fetched or compiled lands in target/tools, and is made again only when its inputs change.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
tools=$root/target/tools

fail() {
    echo "${0##*/}: $*" >&2
    exit 1
}

# need COMMAND...: names every one that is missing.
need() {
    local command missing=()
    for command in "$@"; do
        command -v "$command" >/dev/null || missing+=("$command")
    done
    ((${#missing[@]} == 0)) || fail "not found on PATH, please install: ${missing[*]}"
}

need_java() {
    local version
    version=$(javac -version 2>&1 | sed -n 's/^javac \([0-9]*\).*/\1/p')
    ((${version:-0} >= 17)) || fail "Hadoop 3.5 needs Java 17 or later, but this is $(javac -version 2>&1)"
}

# Sets STADDLE_BIN to a fresh release build, unless the caller has named a binary in it.
build_staddle() {
    if [[ -z ${STADDLE_BIN:-} ]]; then
        cargo build --release --locked --manifest-path "$root/Cargo.toml"
        STADDLE_BIN=${CARGO_TARGET_DIR:-$root/target}/release/staddle
    fi
    [[ -x $STADDLE_BIN ]] || fail "STADDLE_BIN is not a program: $STADDLE_BIN"
    [[ $STADDLE_BIN == /* ]] || STADDLE_BIN=$PWD/$STADDLE_BIN
    export STADDLE_BIN
}

# make_tool NAME RECIPE INPUT...: runs RECIPE DIRECTORY INPUT..., unless the same inputs made target/tools/NAME.
make_tool() {
    local directory=$tools/$1 recipe=$2 digest
    shift 2
    digest=$(cat "$@" | cksum)
    [[ -f $directory/.inputs && $(<"$directory/.inputs") == "$digest" ]] && return
    echo "Setting up $directory" >&2
    rm -rf "$directory"
    mkdir -p "$directory"
    "$recipe" "$directory" "$@"
    echo "$digest" >"$directory/.inputs"
}

fetch_jars() {
    mvn --quiet --batch-mode --file "$2" dependency:copy-dependencies \
        -DincludeScope=runtime -DoutputDirectory="$1" >&2
}

create_venv() {
    python3 -m venv "$1"
    "$1/bin/python" -m pip install --quiet --requirement "$2"
}

# Hadoop's jars name files and annotations that they do not ship, which is no fault of this code.
compile_java() {
    javac --release 17 -encoding UTF-8 -Xlint:all,-path,-classfile -Werror -cp "$tools/${jars:-jars}/*" -d "$1" "${@:3}"
}

# Hadoop and ZooKeeper, the Java drivers, and a Python with hdfs-native and pytest.
prepare_tools() {
    local pom=$root/tests/harness/pom.xml
    make_tool jars fetch_jars "$pom"
    make_tool classes compile_java "$pom" "$root"/{tests/{harness,clients,differential},benches/compare}/java/*.java
    make_tool venv create_venv "$root/tests/harness/requirements.txt"
}

# Where the Python of prepare_tools can import them.
install_packages() {
    "$tools/venv/bin/python" -m pip install --quiet --no-compile --target "$1" --requirement "$2"
}

# YARN, MapReduce, DistCp and Spark, which only tests/engines needs.
prepare_engines() {
    local engines=$root/tests/engines
    make_tool engine-jars fetch_jars "$engines/pom.xml"
    jars=engine-jars make_tool engine-classes compile_java "$engines/pom.xml" "$engines"/java/*.java
    make_tool spark install_packages "$engines/requirements.txt"
}

# The daemons of Hadoop 2.7, for an import.
prepare_oldest() {
    make_tool oldest-jars fetch_jars "$root/tests/clients/oldest/pom.xml"
}

# Hadoop's own test suites, and what runs them.
prepare_contracts() {
    local contract=$root/tests/contract
    make_tool contract-jars fetch_jars "$contract/pom.xml" "$root/tests/harness/pom.xml"
    jars=contract-jars make_tool contract-classes compile_java "$contract/pom.xml" "$contract"/java/*.java
}

# Installing Debian's package would start a server, so it is only unpacked.
unpack_promtool() (
    cd "$1" || exit
    # Its own lists need no root.
    local apt=(apt-get -qq -o APT::Sandbox::User="$(id -un)" -o Dir::State::Lists="$PWD/apt" -o Dir::Cache="$PWD/apt")
    mkdir -p apt/partial
    "${apt[@]}" update
    "${apt[@]}" download prometheus
    dpkg-deb --fsys-tarfile prometheus_*.deb | tar --extract --strip-components=3 ./usr/bin/promtool
    rm -r apt prometheus_*.deb
)

# Puts promtool on the PATH, from Debian's package unless it is there.
prepare_promtool() {
    if ! command -v promtool >/dev/null && command -v apt-get >/dev/null; then
        make_tool promtool unpack_promtool /dev/null
        PATH=$PATH:$tools/promtool
    fi
    need promtool
}

# Chromium, which only root can install, and Playwright to drive it.
prepare_browser() {
    if ((EUID == 0)) && ! command -v chromium >/dev/null; then
        apt-get update -qq && apt-get install -qq --yes --no-install-recommends chromium fonts-inter >/dev/null
    fi
    need chromium
    make_tool browser install_packages "$root/tests/monitoring/requirements.txt"
}
