#!/usr/bin/env bash
# Make the benchmark's inputs from the corpus: other compressions, shapes, sizes and languages.
# Usage: variants.sh DIR          (DIR/corpus is built first if it is missing; about 9 GB in all)
set -euo pipefail
(($# == 1)) || { sed -n '2,3s/^# //p' "$0" >&2; exit 2; }
here=$(realpath "$(dirname "$0")")
mkdir -p "$1"
cd "$1"
[[ ! -e complete ]] || exit 0
[[ -d corpus ]] || "$here"/build.py corpus

# BFF cannot write into subfolders, so every input is one flat folder.
mkdir -p plain one many short long large small en ru zh escaped gz zst xz changelogs
for file in corpus/jsonl/*/*; do
  name=${file#corpus/jsonl/}
  ln -f "$file" "plain/${name/\//-}"
done
cat plain/* > one/all.jsonl
cat corpus/raw/*.raw > both.raw
split -l 10 -a 4 --additional-suffix .jsonl one/all.jsonl many/
head -c 1000000 one/all.jsonl | sed '$d' > small/all.jsonl
printf '%s\0' plain/* | parallel -0 'gzip -c {} > gz/{/}.gz; zstd -qc {} > zst/{/}.zst; xz -1c {} > xz/{/}.xz'
for format in gzip zstd xz; do "$format" -1c both.raw > "both.raw.$format"; done
"$here"/scale-lines.sh corpus/raw/crawl-1.raw 30000000 > lines

# Documents of about 100 bytes, and of about 1 MB.
LC_ALL=C awk 'length($0) > 60 && length($0) < 120' both.raw | jq -Rc '{text: .}' | split -C 8M --additional-suffix .jsonl - short/
split -C 1000000 --filter "jq -Rsc '{text: .}'" both.raw | split -l 8 --additional-suffix .jsonl - long/

# Ten times the corpus. Each copy has most letters rotated, so that it shares little text with another.
letters=ghijklmopqsvwyz
for copy in {0..9}; do
  tr "$letters" "${letters:copy}${letters:0:copy}" < one/all.jsonl |
    split -C 32M --additional-suffix .jsonl - "large/$copy-"
done

# One site in three languages, repeated to a size that can be timed; and Russian as Python writes it.
for language in en-us ru zh-cn; do
  grep -F "\"source\": \"libreoffice-help-$language\"" one/all.jsonl > language.jsonl
  for copy in {10..39}; do cp language.jsonl "${language%-*}/$copy.jsonl"; done
done
jq -ac . ru/10.jsonl > language.jsonl
for copy in {10..39}; do cp language.jsonl "escaped/$copy.jsonl"; done
rm language.jsonl

# Text of another kind, that nothing was tuned to: this machine's changelogs and licences.
find /usr/share/doc -type f \( -name '*.gz' -o -name copyright \) -print0 | sort -z | xargs -0 zcat -f 2> /dev/null |
  iconv -c -f UTF-8 -t UTF-8 | jq -Rnc 'foreach inputs as $line ([]; if length == 60 then [$line] else . + [$line] end;
    select(length == 60) | {text: join("\n")})' | split -C 8M --additional-suffix .jsonl - changelogs/ || true
touch complete
