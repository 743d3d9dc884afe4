#!/usr/bin/env bash
# Install what the tests need, and run them. Arguments go to `cargo test`.
# Tests whose services cannot be had are skipped, and named at the end. With CI=true they fail.
set -euo pipefail
cd "$(dirname "$0")/.."
services=$PWD/target/services

apt_install() {
  local as_root=()
  ((EUID == 0)) || as_root=(sudo)
  if [[ ! ${updated:-} ]]; then
    "${as_root[@]}" apt-get -qq update || return
    updated=yes
  fi
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq install -y --no-install-recommends "$@" > /dev/null
}

# Installs the Debian packages of the programs that are missing, given as PROGRAM:PACKAGE.
install_missing() {
  local pair packages=()
  for pair; do
    type -P "${pair%:*}" > /dev/null || packages+=("${pair#*:}")
  done
  ((${#packages[@]})) || return 0
  echo "test.sh: installing ${packages[*]}" >&2
  apt_install "${packages[@]}"
}

# Unpacks Debian packages and what they lack. Installing them would enable and start their daemons.
unpack() {
  local deb next=$services/debian.next
  [[ ! -d $services/debian ]] || return 0
  echo "test.sh: unpacking $* in $services" >&2
  rm -rf "$next" && mkdir -p "$next/partial" &&
    apt_install --download-only --reinstall -o APT::Sandbox::User=root -o Dir::Cache::archives="$next" "$@" || return
  for deb in "$next"/*.deb; do
    dpkg-deb --extract "$deb" "$next/root" || return
  done
  mv "$next/root" "$services/debian" && rm -r "$next"
}

from_conda_forge() {
  [[ ! -e $services/conda/complete ]] || return 0
  echo "test.sh: installing $* in $services" >&2
  rm -rf "$services/conda" &&
    micromamba create -qy -p "$services/conda" --override-channels -c conda-forge "$@" > /dev/null &&
    touch "$services/conda/complete"
}

lacking() {
  echo "$1" >> "$DEDUPIPE_SKIPPED"
  [[ ${CI:-} != true ]] || exit 1
}

summarise() {
  [[ -s $DEDUPIPE_SKIPPED ]] || return 0
  echo "test.sh: not everything was tested:"
  sed 's/^/  /' "$DEDUPIPE_SKIPPED"
}

# A test that skips itself adds a line to this file.
export DEDUPIPE_SKIPPED=$services/skipped
mkdir -p "$services"
: > "$DEDUPIPE_SKIPPED"
trap 'summarise >&2' EXIT

install_missing cc:gcc parallel:parallel xz:xz-utils zstd:zstd bzip2:bzip2 time:time jq:jq man:man-db ||
  lacking "the packages named at the start could not be installed, so tests that need them fail"
if ((EUID != 0)); then
  lacking "the tests of ssh, Slurm and S3 need root, for their namespaces"
else
  install_missing ssh:openssh-client ip:iproute2 || lacking "apt-get could not install ssh and ip"
  unpack openssh-server slurmctld slurmd slurm-client munge || lacking "apt-get could not fetch sshd, Slurm and munge"
fi
if type -P micromamba > /dev/null; then
  from_conda_forge rclone s5cmd duckdb-cli || lacking "micromamba could not install rclone, s5cmd and duckdb"
elif [[ ! -e $services/conda/complete ]]; then
  lacking "rclone, s5cmd and duckdb come from conda-forge, and micromamba is not on PATH"
fi

PATH=$PATH:$services/conda/bin cargo test --locked "$@"
