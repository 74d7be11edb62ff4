#!/usr/bin/env bash
# MIT Indoor 67: MMDL's Table 2, and DMIL's Tables 3 and 4.
# Usage: [CORPUS=...] indoor67.sh FOLDER [OUT], where FOLDER has Images/, TrainImages.txt and TestImages.txt
set -euo pipefail
data=$(cd "$1" && pwd) out=${2:-indoor67-results}

rows() { # LIST SPLIT
  tr -d '\r' < "$data/$1" | awk -F/ -v part="$2" 'NF { print "\"Images/" $0 "\"," $1 "," part }'
}

mkdir -p "$out"
ln -sfn "$data/Images" "$out/Images"
{ echo path,label,split && rows TrainImages.txt train && rows TestImages.txt test; } > "$out/images.csv"

echo "== MMDL"
mmil run "$out/images.csv" --features paper -o "$out/mmdl"
"$(dirname "$0")/dmil_tables.sh" "$out/images.csv" "$out/dmil"
