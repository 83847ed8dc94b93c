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

# build_staddle [PROFILE]: sets STADDLE_BIN to a fresh build, by default for release, unless the caller has named a binary in it.
build_staddle() {
    if [[ -z ${STADDLE_BIN:-} ]]; then
        cargo build --profile "${1:-release}" --locked --manifest-path "$root/Cargo.toml"
        STADDLE_BIN=${CARGO_TARGET_DIR:-$root/target}/${1:-release}/staddle
    fi
    [[ -x $STADDLE_BIN ]] || fail "STADDLE_BIN is not a program: $STADDLE_BIN"
    [[ $STADDLE_BIN == /* ]] || STADDLE_BIN=$PWD/$STADDLE_BIN
    export STADDLE_BIN
}

# together FUNCTION...: runs them at once, waits for all, and fails if any did.
together() {
    local job jobs=() failed=0
    for job in "$@"; do
        "$job" &
        jobs+=($!)
    done
    for job in "${jobs[@]}"; do
        wait "$job" || failed=1
    done
    return "$failed"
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
    make_tool classes compile_java "$pom" "$root"/{tests/{harness,clients,differential,security},benches/compare}/java/*.java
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

# own_apt ARGUMENT...: apt-get with its lists and downloads in ./apt, so that it needs no root. Installing a server's
# package would start the server, so these are only unpacked.
own_apt() {
    local apt=(apt-get -qq -o APT::Sandbox::User="$(id -un)" -o Debug::NoLocking=1
        -o Dir::State::Lists="$PWD/apt/lists" -o Dir::Cache="$PWD/apt")
    mkdir -p apt/{lists,archives}/partial
    "${apt[@]}" update
    "${apt[@]}" "$@" >&2
}

unpack_promtool() (
    cd "$1" || exit
    own_apt download prometheus
    dpkg-deb --fsys-tarfile prometheus_*.deb | tar --extract --strip-components=3 ./usr/bin/promtool
    rm -r apt prometheus_*.deb
)

# Each program gets a script in wrappers/ that tells it where its libraries and its database module are. The
# latter goes in KRB5_CONFIG, since KRB5_KDC_PROFILE cannot be a list.
unpack_kdc() (
    cd "$1" || exit
    local package program real libraries
    # With those of their dependencies that the machine lacks.
    own_apt install --yes --download-only --reinstall --no-install-recommends krb5-kdc krb5-admin-server krb5-user
    for package in apt/archives/*.deb; do
        dpkg-deb --extract "$package" .
    done
    rm -r apt
    libraries=$(echo "$PWD"/usr/lib/*-linux-*)
    printf '[dbmodules]\n  db_module_dir = %s\n' "$libraries/krb5/plugins/kdb" >modules.conf
    mkdir -p wrappers
    for program in usr/sbin/{krb5kdc,kdb5_util,kadmin.local} usr/bin/{kinit,klist,kdestroy}; do
        # Newer releases leave the plain name to update-alternatives.
        [[ -x $program ]] && real=$program || real=$program.mit
        # shellcheck disable=SC2016 # The script expands them.
        printf '#!/usr/bin/env bash\nLD_LIBRARY_PATH=%q KRB5_CONFIG=${KRB5_CONFIG:-/etc/krb5.conf}:%q exec %q "$@"\n' \
            "$libraries:$PWD/lib/${libraries##*/}" "$PWD/modules.conf" "$PWD/$real" >"wrappers/${program##*/}"
    done
    chmod +x wrappers/*
)

# Puts MIT's KDC and its tools on the PATH, from Debian's packages unless they are there.
prepare_kdc() {
    PATH=$PATH:/usr/sbin
    if ! hash krb5kdc kadmin.local kinit 2>/dev/null && command -v apt-get >/dev/null; then
        make_tool kdc unpack_kdc /dev/null
        PATH=$tools/kdc/wrappers:$PATH
    fi
    need krb5kdc kdb5_util kadmin.local kinit
}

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
