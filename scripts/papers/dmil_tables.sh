#!/usr/bin/env bash
# DMIL's classifiers on any data set with a split of its own: both baselines, then the region, keyword and joint
# networks with each MIL layer. The last two need CORPUS, any --source of `mmil crawl-keywords`.
# Usage: [CORPUS=...] dmil_tables.sh DATA OUT
set -euo pipefail
data=$1 out=$2

score() { # NAME STORE... -- OPTION...
  local name=$1 stores=()
  shift
  while [ "$1" != -- ]; do stores+=("$1") && shift; done
  shift
  echo "== $name"
  mmil train-classifier "${stores[@]}" "$@" -o "$out/$name.h5"
  mmil evaluate "${stores[@]}" --model "$out/$name.h5"
}

mmil extract "$data" --features "${BACKBONE:-dinov2-small}" ${SIZE:+--size "$SIZE"} -o "$out/features.h5"
score whole-image-svm "$out/features.h5" -- --classifier svm
if [ -n "${CORPUS:-}" ]; then
  mmil crawl-keywords "$out/features.h5" --source "$CORPUS" ${VOCABULARY:+--vocabulary "$VOCABULARY"} -o "$out/keywords.h5"
else
  echo "CORPUS is not set, so the keyword and joint networks are left out" >&2
fi
for pooling in ${POOLINGS:-none max avg log}; do
  score "region-$pooling" "$out/features.h5" -- --pooling "$pooling"
  if [ -n "${CORPUS:-}" ]; then
    score "keyword-$pooling" "$out/keywords.h5" -- --pooling "$pooling"
    score "joint-$pooling" "$out/features.h5" "$out/keywords.h5" -- --pooling "$pooling" --fusion pairs
  fi
done
