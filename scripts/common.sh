# shellcheck shell=bash
# What the scripts share. Sourcing it moves to the top of the repository.
set -euo pipefail
cd -- "$(dirname -- "$(realpath -- "${BASH_SOURCE[0]}")")/.."

# The system's own, because that is the one that sees the system's Python packages.
PYTHON=/usr/bin/python3
SCRIPTS=$PWD/scripts

die() {
    printf '%s: %s\n' "$0" "$*" >&2
    exit 1
}

heading() {
    printf '\n== %s\n' "$*"
}

has_program() { command -v "$1"; }
has_system_program() { PATH=/usr/bin:/bin command -v "$1"; } # the end-to-end tests' PATH
has_file() { test -e "$1"; }
has_static_program() { test -x "$1" && ! ldd "$1"; }
has_library() { pkg-config --exists "$1"; }
has_shared_library() { /sbin/ldconfig -p | grep -F "$1 "; }
has_llhttp() { has_library libllhttp || has_file /usr/share/llhttp/llhttp.c; }
has_module() { "$PYTHON" -c "import importlib.util as u; assert u.find_spec('$1')"; }
has_wheel() { compgen -G "/usr/share/python-wheels/$1-*.whl"; }
has_clang_runtime() { compgen -G "$(clang -print-resource-dir)/lib/*/libclang_rt.$1*"; }

missing_packages() {
    local purpose package probe subject
    while read -r purpose package probe subject; do
        if [[ " $* " == *" $purpose "* ]] && ! "has_$probe" "$subject" &>/dev/null; then
            echo "$package"
        fi
    done <scripts/packages | sort -u
}

# is_like DISTRIBUTION: is this that one, or derived from it?
is_like() {
    sed -nE 's/^ID(_LIKE)?=//p' /etc/os-release 2>/dev/null | grep -w "$1" >/dev/null
}

as_root() {
    if ((EUID == 0)); then
        "$@"
    else
        has_program sudo >/dev/null && sudo "$@"
    fi
}

# Scripts that run together take turns.
apt_install() {
    local apt=(flock "$SCRIPTS/packages" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120)
    is_like debian && as_root true || return
    echo "Installing $*"
    # One broken source fails the update, yet the others may have all that is wanted.
    as_root "${apt[@]}" update || true
    as_root "${apt[@]}" install -y --no-install-recommends "$@" >/dev/null
}

# names_in COLUMN PACKAGE...: what that column of scripts/package-names calls them.
names_in() {
    printf '%s\n' "${@:2}" | awk -v column="$1" '
        NR == FNR { if ($column != "=") name[$1] = $column; next }
        { print ($1 in name) ? name[$1] : $1 }' scripts/package-names - | sort -u | paste -sd ' '
}

how_to_install() {
    if is_like debian; then
        echo "as root: apt-get install $*"
    elif is_like fedora; then
        echo "as root: dnf install $(names_in 2 "$@")"
    elif is_like arch; then
        echo "as root: pacman -S --needed $(names_in 3 "$@")"
    elif is_like suse; then
        echo "as root: zypper install $(names_in 4 "$@")"
    else
        echo "what Debian calls: $*"
    fi
}

# need PURPOSE...: installs what scripts/packages lists for these purposes and the machine lacks.
need() {
    local missing
    ! is_like alpine || die "holdfast needs glibc to build, and Alpine has musl"
    mapfile -t missing < <(missing_packages "$@")
    if ((${#missing[@]} > 0)) && ! apt_install "${missing[@]}" >&2; then
        die "packages are missing. Install them and try again; $(how_to_install "${missing[@]}")"
    fi
}

# Shows a command's output only if it fails.
quietly() {
    local output
    if ! output=$("$@" 2>&1); then
        printf '%s\n' "$output" >&2
        return 1
    fi
}

download_any() {
    local package
    for package; do
        ! apt-get download "$package" &>/dev/null || return 0
    done
    return 1
}

# download_from RELEASE PACKAGE...: fetches them from that release of Debian into the current folder.
# shellcheck disable=SC2016 # apt expands these
download_from() {
    local release=$1 source apt=(apt-get -qq -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD/cache"
        -o "Dir::Etc::SourceList=$PWD/sources.list" -o Dir::Etc::SourceParts=/dev/null)
    shift
    source=$(apt-get indextargets --format '$(REPO_URI)' "Label: Debian" | sed -n 1p)
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $source $release main" \
        >sources.list
    mkdir -p lists/partial cache
    quietly "${apt[@]}" update
    quietly "${apt[@]}" download "${@/%//$release}"
}

# Those of Debian's own archives, with its security updates, and of nobody else's.
# shellcheck disable=SC2016 # apt expands these
debian_sources() {
    apt-get indextargets --format 'deb $(REPO_URI) $(CODENAME) main' "Origin: Debian" \
        "Identifier: Packages" | grep -E " $1(-security|-updates)? " | sort -u
}

# bootstrap_debian TARBALL [OPTION...]: a small root of this machine's release, from its apt sources.
bootstrap_debian() {
    local release sources
    release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
    sources=$(debian_sources "$release" || { apt_install tar >&2 && debian_sources "$release"; }) ||
        die "apt has no source for Debian's '$release'"
    eval "$(apt-config shell proxy Acquire::http::Proxy)"
    [[ ${proxy-} != http* ]] || export http_proxy=$proxy
    quietly mmdebstrap --variant=apt --include=passwd \
        --dpkgopt=path-exclude=/usr/share/{info,locale,man}/'*' "${@:2}" "$release" "$1" - <<<"$sources"
}

# need_unpacked PROGRAM PACKAGE...: puts it on PATH, from the first of these packages that apt has.
# That is unpacked in build/tools, since installing it would start a server.
need_unpacked() {
    PATH=$PATH:$PWD/build/tools/bin
    ! has_program "$1" >/dev/null || return 0
    is_like debian || die "put $1 on PATH and try again"
    echo "Unpacking $1 in build/tools" >&2
    mkdir -p build/tools/bin
    (
        unpacking=$(mktemp -d "$PWD/build/tools/unpacking.XXXXXX")
        trap 'rm -rf "$unpacking"' EXIT
        cd "$unpacking"
        # Old lists name a version that is gone. Installing anything, even what is there, renews them.
        download_any "${@:2}" || { apt_install tar >&2 && download_any "${@:2}"; } ||
            die "cannot download Debian's ${*: -1}"
        dpkg-deb --fsys-tarfile ./*.deb | tar -x "./usr/bin/$1"
        mv "usr/bin/$1" ../bin
    )
}

# together COMMAND...: runs these lines of shell side by side, and fails if any does.
together() {
    local line job jobs=() status=0
    for line; do
        eval "$line" &
        jobs+=($!)
    done
    for job in "${jobs[@]}"; do
        wait "$job" || status=$?
    done
    return $status
}

# configure FOLDER: sets up build, build/sanitize or build/fuzz, unless that is done.
configure() {
    # UBSan goes on after a report unless it is told not to.
    local sanitize="-Db_sanitize=address,undefined" checked="-fno-sanitize-recover=all -g1"
    [[ ! -e $1/build.ninja ]] || return 0
    (need databases) || echo "Building without --database" >&2
    # Optimising instrumented code takes longer than it saves, and so does relocating it.
    case $1 in
    build) quietly meson setup "$1" ;;
    build/sanitize)
        quietly meson setup "$1" "$sanitize" -Doptimization=g -Dc_args="$checked" -Db_lundef=false \
            -Db_pie=false -Dc_link_args="-static-libasan -static-libubsan"
        ;;
    build/fuzz)
        CC=clang CC_LD=lld quietly meson setup "$1" "$sanitize" -Dfuzz=true -Db_lundef=false \
            -Doptimization="${FUZZ_OPTIMIZATION:-0}" -Dc_args="$checked -fsanitize=fuzzer-no-link"
        ;;
    *) die "no such build: $1" ;;
    esac
}

# The same, and looks for cmocka again if the folder was set up without it.
configure_with_tests() {
    configure "$1"
    if [[ $(meson introspect --dependencies "$1") != *'"cmocka"'* ]]; then
        quietly meson setup --reconfigure "$1"
    fi
}

# build_installed FOLDER: builds what is installed. Meson's own default takes in the unit tests.
build_installed() {
    quietly ninja -C "$1" build.ninja # Or the list would be that of an earlier commit.
    meson introspect --targets "$1" | "$PYTHON" -c 'import json, os, sys
for target in json.load(sys.stdin):
    print(*(os.path.relpath(name, sys.argv[1]) for name in target["filename"] if target["installed"]))' "$1" |
        quietly xargs ninja -C "$1"
}

# stage_files FOLDER: builds all that is installed, and makes FOLDER a prefix that holds it. No file
# knows its prefix, so the build serves for any.
stage_files() {
    local staged
    need build
    configure build
    build_installed build
    rm -rf build/destdir
    (umask 022 && quietly meson install -C build --no-rebuild --destdir "$PWD/build/destdir")
    staged=$(find build/destdir -path '*/bin/holdfast')
    mkdir -p -- "$(dirname -- "$1")"
    mv -T -- "${staged%/bin/holdfast}" "$1"
}
