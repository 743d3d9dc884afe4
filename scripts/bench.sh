#!/usr/bin/env bash
# Time dedupipe beside whichever peers are on PATH, and beside the floor that any tool must pay.
# Usage: bench.sh DATA_DIR [PATTERN]          (only the cases whose names match PATTERN)
# DATA_DIR is filled on first use. A case is run RUNS times (default 3), its sides in turn.
# The peers: duplodocus, bff, dedupe, commoncrawl_dedupe, commoncrawl_clean, shard_fifo, and rensa.
# shellcheck disable=SC2016 # commands are expanded when they are run
set -euo pipefail
(($# >= 1)) || { sed -n '2,5s/^# //p' "$0" >&2; exit 2; }
for program in dedupipe jq parallel time; do
  type -P "$program" > /dev/null || { echo "bench.sh: $program is not on PATH" >&2; exit 1; }
done
SCRIPTS=$(realpath "$(dirname "$0")") pattern=${2:-.} runs=${RUNS:-3}
export SCRIPTS
"$SCRIPTS"/corpus/variants.sh "$1"
cd "$1"
trap 'rm -rf out ./*.times' EXIT

# Runs a command with an empty out/, after SETUP, and appends its seconds and peak kB to SIDE.times.
once() {
  local side=$1 command=$2 started
  rm -rf out
  mkdir out
  bash -ec "${SETUP:-}"
  started=$EPOCHREALTIME
  command time -f %M -o peak.times bash -eo pipefail -c "$command" > /dev/null 2> said.times ||
    { cat said.times >&2; return 1; }
  echo "$started $EPOCHREALTIME $(< peak.times)" | awk '{ print $2 - $1, $3 }' >> "$side.times"
}

median() { if [[ -s $1.times ]]; then sort -g "$1.times" | sed -n "$((($(wc -l < "$1.times") + 1) / 2))p"; else echo 0 0; fi; }

# bench NAME OURS [PEER [FLOOR]]. A peer is left out unless its first word is on PATH.
bench() {
  local name=$1 ours=$2 peer=${3:-} floor=${4:-} run
  [[ $name =~ $pattern ]] || return 0
  type -P "${peer%% *}" > /dev/null || peer=
  rm -f ./*.times
  # Untimed, so that the input is cached.
  once warm "$ours"
  for ((run = 0; run < runs; run++)); do
    once ours "$ours"
    [[ ! $peer ]] || ((run >= ${PEER_RUNS:-runs})) || once peer "$peer"
    [[ ! $floor ]] || once floor "$floor"
  done
  echo "$(median ours) $(median peer) $(median floor)" | awk -v name="$name" '
    function shown(format, value) { return value ? sprintf(format, value) : "-" }
    { printf "%s\t%.3f\t%d\t%s\t%s\t%s\t%s\n", name, $1, $2 / 1000,
        shown("%.2f", $3), shown("%d", $4 / 1000), shown("%.1f", $3 / $1), shown("%.3f", $5) }'
}

minhash() { echo "duplodocus minhash-memory --input-dir $1 --storage-dir out/work --output-dir out/docs --text-key text --tokenizer $2 --num-buckets ${3:-14} --bucket-size ${4:-8} ${5:-}"; }
exact() { echo "duplodocus exact-dedup-memory --input-dir $1 --output-dir out --text-key text ${2:-}"; }
dclm() { echo "bff bff --inputs $1 --output-directory out --expected-ngram-count ${2:-60000000} --fp-rate 0.01 --min-ngram-size 13 --max-ngram-size 13 --remove-type old-both --no-progress-bar ${3:-}"; }

printf 'case\tseconds\tMB\tpeer\tpeer MB\tratio\tfloor\n'
for data in plain gz zst xz one many short long changelogs small large; do
  floor="cp -r $data/. out" count=60000000 PEER_RUNS=1
  case $data in
    plain | small) PEER_RUNS=$runs ;;
    gz) floor='gzip -dc gz/*' ;;
    zst) floor='zstd -dc zst/*' ;;
    xz) floor='xz -dc xz/*' ;;
    large) count=600000000 ;;
  esac
  [[ $data != small ]] || count=200000
  # No peer reads xz documents.
  has_peer() { [[ $data == xz ]] || "$@"; }
  same=$([[ $data != xz ]] || echo --compress xz:1)
  bench "fuzzy, $data" "dedupipe fuzzy $data -o out $same" "$(has_peer minhash $data uniseg)" "$floor"
  bench "bloom, $data" "dedupipe bloom --preset dclm --expected-ngram-count $count $data -o out $same" "$(has_peer dclm $data $count)" "$floor"
  PEER_RUNS=$runs bench "exact, $data" "dedupipe exact $data -o out $same" "$(has_peer exact $data)" "$floor"
done
PEER_RUNS=1
for job in fuzzy "bloom --preset dclm" exact; do
  bench "${job%% *}, standard input" "cat one/all.jsonl | dedupipe $job --output out/all.jsonl" '' 'cat one/all.jsonl | cat > out/all.jsonl'
done
bench 'fuzzy, annotating' 'dedupipe fuzzy plain -o out --annotate' "$(minhash plain uniseg 14 8 '--annotate true --remove-duplicates false')"
bench 'bloom, annotating' 'dedupipe bloom --preset dclm --expected-ngram-count 60000000 plain -o out --annotate' "$(dclm plain 60000000 --annotate)"
bench 'bloom, no count' 'dedupipe bloom --preset dclm plain -o out' "$(dclm plain)"
PEER_RUNS=$runs bench 'exact, annotating' 'dedupipe exact plain -o out --annotate-key k' "$(exact plain '--annotate-key k')"
bench 'tokenizer cl100k, 26 x 11' 'dedupipe fuzzy plain -o out --preset duplodocus --num-buckets 26 --bucket-size 11' "$(minhash plain cl100k 26 11)"
for tokenizer in p50k uniseg bytes; do
  bench "tokenizer $tokenizer" "dedupipe fuzzy plain -o out --preset duplodocus --tokenizer $tokenizer" "$(minhash plain $tokenizer)"
done
bench 'tokenizer chars' 'dedupipe fuzzy plain -o out --preset duplodocus --tokenizer chars'
bench 'recipe 450 x 20' 'dedupipe fuzzy plain -o out --num-buckets 450 --bucket-size 20 -q'

PEER_RUNS=$runs
shards='for shard in {0..99}; do : > out/$shard; done'
bench 'line-dedupe, 30 M lines' 'line-dedupe lines' 'dedupe < lines' 'cat lines'
bench 'line-dedupe, 30 M lines to a file' 'line-dedupe < lines > out/lines' 'dedupe < lines > out/lines' 'cat lines > out/lines'
bench 'line-dedupe, 30 M lines piped' 'cat lines | line-dedupe | cat' 'cat lines | dedupe | cat' 'cat lines | cat'
bench 'line-dedupe, crawl' 'line-dedupe --commoncrawl both.raw > out/lines' 'commoncrawl_dedupe < both.raw > out/lines' 'cp both.raw out'
for format in gzip zstd xz; do
  bench "line-dedupe, crawl in $format" "line-dedupe --commoncrawl both.raw.$format > out/lines" \
    "commoncrawl_dedupe < <($format -dc < both.raw.$format) > out/lines" "$format -dc < both.raw.$format"
done
SETUP=$shards bench 'shard-fifo, 100 files' 'shard-fifo --commoncrawl out/ 100 both.raw' 'commoncrawl_clean < both.raw | shard_fifo out/ 100' 'cp both.raw out/all'
fifos='for shard in {0..99}; do mkfifo out/$shard; cat out/$shard > /dev/null & done'
bench 'shard-fifo, 100 FIFOs' "$fifos; shard-fifo --commoncrawl out/ 100 both.raw; wait" "commoncrawl_clean < both.raw | { $fifos; shard_fifo out/ 100; wait; }"

if [[ 'filter pipe script' =~ $pattern || $pattern == *filter* ]]; then
  minhash-sig plain > keys && lsh-edges keys > edges && uf-cluster edges > clusters
  bench 'filter jsonl-hash' 'jsonl-hash plain' '' 'cat plain/*'
  bench 'filter minhash-sig' 'minhash-sig plain' '' 'cat plain/*'
  bench 'filter lsh-edges' 'lsh-edges keys'
  bench 'filter uf-cluster' 'uf-cluster edges'
  bench 'filter apply-clusters' 'apply-clusters --clusters clusters plain -o out' '' 'cp -r plain/. out'
fi
bench 'pipe, fuzzy' 'minhash-sig plain | lsh-edges | uf-cluster | apply-clusters --clusters - plain -o out'
bench 'script fuzzy.sh' '"$SCRIPTS"/fuzzy.sh plain out'
bench 'script exact.sh' '"$SCRIPTS"/exact.sh plain out'
bench 'script crawl.sh' 'XZ_LEVEL=1 "$SCRIPTS"/crawl.sh out c en 8 both.raw'
bench 'crawl, 8 shards' 'dedupipe crawl --state out --crawl-id c --lang en --num-shards 8 --jobs 2 --compress xz:1 both.raw'

# A store of ten elevenths of the lines, and a crawl of the last eleventh.
for level in 1 6; do
  [[ "crawl onto a store, xz -$level" =~ $pattern ]] || continue
  if [[ ! -d store$level ]]; then
    split -n l/11 -d both.raw piece
    cat piece0? | dedupipe crawl --state "store$level" --crawl-id old --lang en --compress "xz:$level"
  fi
  SETUP="cp store$level/* out; sync -f out" bench "crawl onto a store, xz -$level" \
    "dedupipe crawl --state out --crawl-id new --lang en --compress xz:$level piece10" \
    "commoncrawl_dedupe <(xz -dc store$level/en.deduped.xz) < piece10 | xz -$level >> out/en.deduped.xz"
  bench "crawl onto a store, xz -$level: loading" "line-dedupe --commoncrawl --load-table store$level/en.1.table /dev/null" \
    "commoncrawl_dedupe <(xz -dc store$level/en.deduped.xz) < /dev/null"
done

# Figures that are not ratios of whole commands.
if [[ 'languages' =~ $pattern ]]; then
  printf '\nMB a second, one thread\tminhash-sig\tbloom-filter\tline-dedupe\n'
  for data in en ru zh escaped; do
    printf %s "$data"
    for filter in minhash-sig 'bloom-filter --expected-ngram-count 2000000' 'line-dedupe --text-key text'; do
      for ((run = 0; run < runs; run++)); do $filter -t 1 --stats /dev/stderr "$data" 2>&1 > /dev/null; done |
        jq -sj '"\t\(map(.bytes / .seconds / 1e6 | round) | sort[length / 2 | floor])"'
    done
    echo
  done
fi
if [[ 'rensa' =~ $pattern ]] && python3 -c 'import rensa' 2> /dev/null; then
  echo
  bench 'minhash-sig, one thread, against rensa' 'minhash-sig -t 1 one/all.jsonl'
  printf 'rensa, given shingles\t%s\n' "$("$SCRIPTS"/corpus/rensa_rate.py one/all.jsonl)"
fi
if [[ 'serial' =~ $pattern ]]; then
  printf '\nserial %% of CPU time\tlarge\tplain\tone\n'
  for filter in 'minhash-sig --output out/keys' 'jsonl-hash --output out/keys' 'apply-clusters --clusters clusters -o out' \
    'bloom-filter --preset dclm --expected-ngram-count 60000000 -o out' 'line-dedupe --text-key text -o out' 'shard-fifo out/ 100'; do
    printf %s "${filter%% *}"
    for data in large plain one; do
      rm -rf out
      minhash-sig "$data" | lsh-edges | uf-cluster > clusters
      $filter --stats /dev/stderr "$data" 2>&1 | jq -j '"\t\(.serial_cpu_seconds / .cpu_seconds * 1000 | round / 10)"'
    done
    echo
  done
fi
if [[ 'start-up' =~ $pattern ]]; then
  echo
  jq -nc 'range(4) | {text: ("word \(.) " * 35)}' > tiny.jsonl
  minhash-sig tiny.jsonl | tee tiny.keys | lsh-edges | tee tiny.edges | uf-cluster > tiny.clusters
  for command in 'line-dedupe tiny.jsonl' 'shard-fifo out/ 4 tiny.jsonl' 'jsonl-hash tiny.jsonl' 'minhash-sig tiny.jsonl' 'lsh-edges tiny.keys' \
    'uf-cluster tiny.edges' 'apply-clusters --clusters tiny.clusters tiny.jsonl' 'bloom-filter tiny.jsonl' 'dedupipe fuzzy tiny.jsonl -o out'; do
    runs=9 bench "start-up, ${command%% *}" "$command" '' true
  done
fi

# Only by name: it takes ten minutes, 21 GB of memory and 45 GB of disk.
if [[ $pattern == spill ]]; then
  printf '\ndocuments\t--memory\tseconds\tMB\tclusters and duplicates\tchecksum\n'
  for count in 5000000 50000000; do
    # Twelve words each. One in ten is a copy of an earlier one, and one in ten has a word more.
    awk -v count="$count" 'BEGIN { srand(1); for (i = 1; i <= count; i++) {
      kind = i % 10; n = kind < 2 ? int(rand() * i) : i
      printf "{\"text\":\"a %d b c %d d e %d f g %d h%s\"}\n", n, n, n, n, kind == 1 ? " more" : "" } }' > spill.jsonl
    for memory in 1G 32G; do
      rm -f ./*.times
      once ours "minhash-sig spill.jsonl | lsh-edges --memory $memory --temp-dir out |
        uf-cluster --memory $memory --temp-dir out --stats out/stats --output out/clusters"
      read -r seconds peak < ours.times
      printf '%s\t%s\t%.1f\t%d\t%s\t%s\n' "$count" "$memory" "$seconds" $((peak / 1000)) \
        "$(jq -r '"\(.clusters) \(.duplicates)"' out/stats)" "$(cksum < out/clusters)"
    done
  done
  rm spill.jsonl
fi
