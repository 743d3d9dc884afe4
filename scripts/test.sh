#!/usr/bin/env bash
# Install what the tests need, and run them. Arguments go to `cargo test`.
set -euo pipefail
cd "$(dirname "$0")/.."

# Installs the Debian packages of the programs that are missing, given as PROGRAM:PACKAGE.
install_missing() {
  local pair packages=() as_root=()
  for pair; do
    type -P "${pair%:*}" > /dev/null || packages+=("${pair#*:}")
  done
  ((${#packages[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  echo "test.sh: installing ${packages[*]}" >&2
  "${as_root[@]}" apt-get -qq update &&
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq install -y --no-install-recommends "${packages[@]}" > /dev/null
}

install_missing cc:gcc parallel:parallel xz:xz-utils zstd:zstd bzip2:bzip2 time:time jq:jq man:man-db ||
  { echo "test.sh: install those packages, then run this again" >&2; exit 1; }

cargo test --locked "$@"
