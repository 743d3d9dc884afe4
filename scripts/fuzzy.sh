#!/usr/bin/env bash
# Remove near-duplicate documents: `dedupipe fuzzy`, with GNU parallel in plain sight.
# Usage: fuzzy.sh INPUT_DIR OUTPUT_DIR [MINHASH-SIG'S RECIPE OR DOCUMENT OPTION]...
# JOBS (default 2) is the number of parts that the files are split in; they share the cores.
set -euo pipefail
(($# >= 2)) || { sed -n '2,4s/^# //p' "$0" >&2; exit 2; }
[[ $(parallel --version 2>&1) == GNU* ]] || { echo "fuzzy.sh: install GNU parallel" >&2; exit 1; }

# Names and options reach the jobs in variables, so that no shell or replacement string parses them.
export INPUT=$1 OUTPUT=$2 JOBS=${JOBS:-2} PARALLEL_SHELL=bash
shift 2
OPTIONS=${*@Q} THREADS=$((($(nproc) + JOBS - 1) / JOBS)) WORK=$(mktemp -d)
export OPTIONS THREADS WORK
trap 'rm -rf "$WORK"' EXIT

each_part() { seq 0 $((JOBS - 1)) | parallel --halt soon,fail=1 --jobs "$JOBS" "$1"; }

# shellcheck disable=SC2016 # the jobs expand these
{
  each_part 'eval "set -- $OPTIONS"; minhash-sig -t "$THREADS" --part {}/"$JOBS" --output "$WORK"/keys.{} "$@" -- "$INPUT"'
  lsh-edges "$WORK"/keys.* | uf-cluster --output "$WORK"/clusters
  each_part 'apply-clusters -q -t "$THREADS" --part {}/"$JOBS" --clusters "$WORK"/clusters -o "$OUTPUT" -- "$INPUT"'
}
