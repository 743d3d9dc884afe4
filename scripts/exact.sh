#!/usr/bin/env bash
# Remove documents with the same text, sharded over FIFOs so that each table is small.
# Usage: exact.sh INPUT OUTPUT_DIR [SHARDS [TEXT_KEY]]
# It keeps the records that `dedupipe exact` keeps, as OUTPUT_DIR/part-N.jsonl, one file a shard.
set -euo pipefail
(($# >= 2)) || { sed -n '2,4s/^# //p' "$0" >&2; exit 2; }
[[ $(parallel --version 2>&1) == GNU* ]] || { echo "exact.sh: install GNU parallel" >&2; exit 1; }
input=$1 output=$(realpath -m -- "$2") shards=${3:-4}
for file in "$output"/*; do
  [[ ! -e $file ]] || { echo "exact.sh: $output is not empty" >&2; exit 1; }
done
export KEY=${4:-text} WORK=$output/.dedupipe-exact PARALLEL_SHELL=bash
rm -rf "$WORK"
mkdir -p "$WORK"
trap 'jobs -p | xargs -r kill 2>/dev/null || true; wait; rm -rf "$WORK"' EXIT

# Every reader must be alive at once. Under a low `ulimit -n` parallel starts fewer, and shard-fifo
# then names the shard that has none.
for ((shard = 0; shard < shards; shard++)); do mkfifo "$WORK/fifo$shard"; done
# shellcheck disable=SC2016 # the jobs expand these
parallel --jobs "$shards" 'line-dedupe -q -t 1 --text-key "$KEY" --output "$WORK"/part-{}.jsonl "$WORK"/fifo{}' \
  < <(seq 0 $((shards - 1))) &
readers=$!
shard-fifo --text-key "$KEY" --done "$WORK/done" -- "$WORK/fifo" "$shards" "$input"
wait "$readers"

# A reader cannot tell a dead writer from the end of its input, so only this mark lets results out.
[[ -e $WORK/done ]]
mv "$WORK"/part-*.jsonl "$output"
