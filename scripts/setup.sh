# shellcheck shell=bash
# What the set-up scripts share: the cache, system packages and conda-forge packages.

export STOPLOG_CACHE="${STOPLOG_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/stoplog}"
mkdir -p "$STOPLOG_CACHE"
STOPLOG_CACHE="$(cd "$STOPLOG_CACHE" && pwd)"

say() { echo "==> $*" >&2; }

fail() {
    echo "error: $1" >&2
    echo "help: $2" >&2
    exit 1
}

have() { command -v "$1" >/dev/null; }

# Installs those of the named Debian packages that are missing.
system_packages() {
    local package missing=() as_root=()
    if ! have apt-get; then
        [[ -n "${STOPLOG_SYSTEM_READY:-}" ]] && return
        fail "system packages are installed automatically only on Debian and Ubuntu" \
            "install your system's equivalents of: $*; then run this again with STOPLOG_SYSTEM_READY=1"
    fi
    for package in "$@"; do
        [[ "$(dpkg-query -W -f '${Status}' "$package" 2>/dev/null)" == *"ok installed"* ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    if ((EUID != 0)); then
        have sudo || fail "installing system packages needs root or sudo" "as root: apt-get install ${missing[*]}"
        as_root=(sudo)
    fi
    say "Installing system packages: ${missing[*]}"
    "${as_root[@]}" apt-get update -qq >&2
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# Prints the first conda client on PATH; fails if there is none.
conda_client() {
    local client
    for client in micromamba mamba conda; do
        have "$client" && echo "$client" && return
    done
    return 1
}

# conda_package DIRECTORY PACKAGE: installs a conda-forge package into the cache, whole or not at all.
conda_package() {
    local prefix="$STOPLOG_CACHE/$1" client
    client="$(conda_client)" || return
    say "Installing $2 from conda-forge into $prefix"
    rm -rf "${prefix:?}"
    CONDA_PKGS_DIRS="$STOPLOG_CACHE/conda-packages" \
        "$client" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$2" >&2 && return
    rm -rf "${prefix:?}"
    return 1
}

# is_current DIRECTORY FILE: whether the cached directory was completely made from this version of the file.
is_current() { cmp -s "$2" "$STOPLOG_CACHE/$1/.made-from"; }

mark_current() { cp "$2" "$STOPLOG_CACHE/$1/.made-from"; }
