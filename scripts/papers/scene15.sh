#!/usr/bin/env bash
# MMDL on 15 Scene: Table 1, each descriptor alone, and Figure 5.
# Usage: scene15.sh FOLDER_OF_CLASS_FOLDERS [OUT]
set -euo pipefail
data=$1 out=${2:-scene15-results}
protocol=(--per-class "${PER_CLASS:-100}" --repeats "${REPEATS:-5}")

echo "== Table 1"
mmil extract "$data" --features paper -o "$out/features.h5"
mmil cross-validate "$out/features.h5" "${protocol[@]}"

for descriptor in hog lbp gist sift; do
  echo "== $descriptor alone"
  mmil extract "$data" --features $descriptor -o "$out/$descriptor.h5"
  mmil cross-validate "$out/$descriptor.h5" "${protocol[@]}"
done

echo "== Figure 5"
mmil cross-validate "$out/features.h5" "${protocol[@]}" -o "$out/sweep.h5" \
  --method mmdl,kmeans,erc-forest,misvm-kmeans --words "${WORDS:-30,90,165,330,750,1500}"
