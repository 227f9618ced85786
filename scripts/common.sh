# shellcheck shell=bash
# What the scripts share. Sourcing it moves to the top of the repository.
set -euo pipefail
cd -- "$(dirname -- "$(realpath -- "${BASH_SOURCE[0]}")")/.."

# The system's own, because that is the one that sees the system's Python packages.
PYTHON=/usr/bin/python3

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
has_library() { pkg-config --exists "$1"; }
has_llhttp() { has_library libllhttp || has_file /usr/share/llhttp/llhttp.c; }
has_module() { "$PYTHON" -c "import importlib.util as u; assert u.find_spec('$1')"; }
has_clang_runtime() { compgen -G "$(clang -print-resource-dir)/lib/*/libclang_rt.$1*"; }

missing_packages() {
    local purpose package probe subject
    while read -r purpose package probe subject; do
        if [[ " $* " == *" $purpose "* ]] && ! "has_$probe" "$subject" &>/dev/null; then
            echo "$package"
        fi
    done <scripts/packages | sort -u
}

apt_install() {
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120)
    if ((EUID != 0)); then
        apt=(sudo "${apt[@]}")
    fi
    has_program apt-get >/dev/null && has_program "${apt[0]}" >/dev/null || return
    echo "Installing $*"
    # One broken source fails the update, yet the others may have all that is wanted.
    "${apt[@]}" update || true
    "${apt[@]}" install -y --no-install-recommends "$@" >/dev/null
}

# need PURPOSE...: installs what scripts/packages lists for these purposes and the machine lacks.
need() {
    local missing
    mapfile -t missing < <(missing_packages "$@")
    if ((${#missing[@]} > 0)) && ! apt_install "${missing[@]}" >&2; then
        die "install these packages (Debian's names) and try again: ${missing[*]}"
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

# configure FOLDER: sets up build, build/sanitize or build/fuzz, unless that is done.
configure() {
    # UBSan goes on after a report unless it is told not to.
    local sanitize="-Db_sanitize=address,undefined" fatal=-fno-sanitize-recover=all
    [[ ! -e $1/build.ninja ]] || return 0
    case $1 in
    build) quietly meson setup "$1" ;;
    build/sanitize) quietly meson setup "$1" "$sanitize" -Dc_args="$fatal" ;;
    build/fuzz)
        CC=clang quietly meson setup "$1" "$sanitize" -Dfuzz=true -Db_lundef=false \
            -Dc_args="$fatal -fsanitize=fuzzer-no-link"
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
