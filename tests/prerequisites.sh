# shellcheck shell=bash
# What the test scripts need from the machine. Sourced from the repository's root.

# shellcheck disable=SC2034 # For the scripts that source this one.
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")

fail() {
  printf 'error: %s\n  %s\n' "$1" "$2" >&2
  exit 1
}

# need WHAT PACKAGE PROBE...: unless PROBE succeeds, installs Debian's PACKAGE if this is root on a
# machine with apt, and otherwise says what to install.
need() {
  local what=$1 package=$2
  shift 2
  "$@" &>/dev/null && return
  if ((EUID == 0)) && command -v apt-get >/dev/null; then
    echo "installing $package" >&2
    # The probe below gives the verdict.
    apt-get update -qq || true
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$package" >/dev/null || true
  fi
  "$@" &>/dev/null ||
    fail "the tests need $what" "install it; on Debian or Ubuntu: sudo apt-get install $package"
}

need_rust() {
  command -v cargo >/dev/null || fail "the tests need Rust" "install it from https://rustup.rs"
  need "a C compiler" build-essential command -v cc
}

# python_environment DIRECTORY REQUIREMENTS: makes a virtual environment, unless it is up to date.
python_environment() {
  local directory=$1 requirements=$2
  cmp -s "$requirements" "$directory/requirements.txt" && return
  need "Python 3.11 or later, with venv" python3-venv \
    python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))'
  echo "installing $requirements into $directory" >&2
  python3 -m venv --clear "$directory"
  "$directory/bin/pip" install --quiet --disable-pip-version-check -r "$requirements"
  cp "$requirements" "$directory/requirements.txt"
}
