#!/usr/bin/env bash
# Append the lines that no earlier crawl had to a store: `dedupipe crawl`, in plain sight.
# Usage: crawl.sh STORE CRAWL_ID LANG SHARDS RAW...
# After a failure or a kill, the same command resumes. XZ_LEVEL (default 6) sets the compression.
set -euo pipefail
(($# >= 5)) || { sed -n '2,4s/^# //p' "$0" >&2; exit 2; }
die() { echo "crawl.sh: $*" >&2; exit 1; }
[[ $(parallel --version 2>&1) == GNU* ]] || die "install GNU parallel"
mkdir -p -- "$1"
STORE=$(realpath -- "$1") crawl=$2 CODE=$3 SHARDS=$4
shift 4
for raw; do [[ -f $raw ]] || die "$raw is not a file"; done
[[ $crawl && $CODE && $crawl$CODE != *[[:space:]/]* && $SHARDS =~ ^[1-9][0-9]*$ ]] || die "CRAWL_ID and LANG must be words, and SHARDS a number"
export STORE CODE SHARDS WORK=$STORE/.dedupipe-$CODE.$crawl PARALLEL_SHELL=bash

# A shard's files begin with en, or with en.07.
stem() {
  local last=$((SHARDS - 1))
  if ((last == 0)); then echo "$STORE/$CODE"; else printf '%s.%0*d\n' "$STORE/$CODE" $((${#last} > 2 ? ${#last} : 2)) "$1"; fi
}
size_of() { if [[ -e $1 ]]; then stat -c %s "$1"; else echo 0; fi; }
last_offset() { if [[ -e $1 ]]; then awk 'NF { size = $2 } END { print size == "" ? 0 : size }' "$1"; else echo 0; fi; }
has_crawl() { [[ -e $1 ]] && CRAWL=$crawl awk '$1 "" == ENVIRON["CRAWL"] { found = 1 } END { exit !found }' "$1"; }

# One shard's new lines and next table. A table bears the size of the file that it stands for, so
# a store that has none, or that something else has added to, is read once instead.
dedupe_shard() {
  local stem table seen=()
  stem=$(stem "$1")
  table=$stem.$(size_of "$stem.deduped.xz").table
  [[ -e $stem.deduped.xz ]] && seen=(--previous "$stem.deduped.xz")
  [[ -e $table ]] && seen=(--load-table "$table")
  line-dedupe -q -t 1 --commoncrawl "${seen[@]}" --save-table "$WORK/$1.table" \
    --compress "xz:${XZ_LEVEL:-6}" --output "$WORK/$1.xz" < "$WORK/$CODE.tmp$1"
}
export -f stem size_of dedupe_shard

exec 9>> "$STORE/$CODE.lock"
flock -n 9 || die "another run holds $CODE in $STORE"
[[ ! -e $STORE/$CODE.manifest ]] || die "dedupipe crawl keeps this store; go on with that"
shopt -s nullglob
for other in "$STORE/.dedupipe-$CODE".*/staged; do
  [[ $other == "$WORK/staged" ]] || die "${other%/*} is half appended; run that crawl again first"
done

if [[ ! -e $WORK/staged ]]; then
  archives=("$STORE/$CODE".deduped.x[z] "$STORE/$CODE".[0-9]*.deduped.xz)
  ((${#archives[@]} == 0 || ${#archives[@]} == SHARDS)) || die "the store has ${#archives[@]} shards, not $SHARDS"
  for ((shard = 0; shard < SHARDS; shard++)); do
    stem=$(stem "$shard")
    [[ $(size_of "$stem.deduped.xz") == "$(last_offset "$stem.offsets")" ]] || die "$stem.offsets disagrees with its deduped file"
    [[ ! -e $stem.offsets || ! $(tail -c 1 "$stem.offsets") ]] || die "$stem.offsets does not end in a line feed"
  done
  digest="$crawl $(cat -- "$@" | cksum)"
  if has_crawl "$stem.offsets"; then
    grep -qsxF -- "$digest" "$STORE/$CODE.inputs" || die "$crawl is already in the store, from other inputs"
    echo "crawl.sh: $crawl is already in the store; nothing was changed" >&2
    rm -rf "$WORK"
    exit 0
  fi

  rm -rf "$WORK"
  mkdir "$WORK"
  trap 'jobs -p | xargs -r kill 2>/dev/null || true; wait; [[ -e $WORK/staged ]] || rm -rf "$WORK"' EXIT
  for ((shard = 0; shard < SHARDS; shard++)); do mkfifo "$WORK/$CODE.tmp$shard"; done
  # Every reader must be alive at once, so all the tables are in memory together.
  parallel --jobs "$SHARDS" dedupe_shard < <(seq 0 $((SHARDS - 1))) 9>&- &
  readers=$!
  shard-fifo --commoncrawl --done "$WORK/sent" -- "$WORK/$CODE.tmp" "$SHARDS" "$@" 9>&-
  wait "$readers"
  # A reader cannot tell a dead writer from the end of its input; the writer's own mark can.
  echo "$digest" >> "$STORE/$CODE.inputs"
  mv "$WORK/sent" "$WORK/staged"
  sync "$WORK"
fi

# Each shard's offset line comes last, so a torn append is cut back and done again.
for ((shard = 0; shard < SHARDS; shard++)); do
  stem=$(stem "$shard")
  has_crawl "$stem.offsets" && continue
  old=$(last_offset "$stem.offsets")
  truncate -s "$old" "$stem.deduped.xz"
  cat "$WORK/$shard.xz" >> "$stem.deduped.xz"
  new=$(size_of "$stem.deduped.xz")
  [[ ! -e $WORK/$shard.table ]] || mv "$WORK/$shard.table" "$stem.$new.table"
  rm -f "$stem.$old.table"
  sync "$stem.deduped.xz" "$STORE"
  echo "$crawl $new" >> "$stem.offsets"
done
sync -f "$STORE"
rm -rf "$WORK"
