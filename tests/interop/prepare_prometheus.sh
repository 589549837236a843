# shellcheck shell=bash
# Puts prometheus and promtool on PATH. Sourced after prepare_clients.sh.

# Debian's package is unpacked if it can be, since installing it would start a service.
prepare_prometheus() {
  # shellcheck disable=SC2154 # tests/prerequisites.sh sets `target`.
  local directory=$target/prometheus packages=(prometheus)
  PATH=$PATH:$directory/usr/bin
  if ! command -v prometheus >/dev/null && command -v apt-get >/dev/null; then
    # Some releases have it in a package of its own.
    if apt-cache show promtool 2>/dev/null | grep '^Package:' >/dev/null; then
      packages+=(promtool)
    fi
    # shellcheck disable=SC1091
    unpack_from_debian "$(source /etc/os-release && echo "$VERSION_CODENAME")" "$directory" \
      "${packages[@]}" || true
  fi
  need Prometheus prometheus command -v prometheus
  need promtool promtool command -v promtool
}
