#!/usr/bin/env bash
# DMIL's annotation: the top word of each image (Tables 2 and 5) and the top pair (Table 5), with each MIL layer
# and with none. SYNONYMS stands in for its judges, and VOCABULARY, if set, for its 981 nouns.
# Usage: CORPUS=... SYNONYMS=... annotation.sh VOC_FOLDER [OUT]
set -euo pipefail
data=$1 out=${2:-voc2007-results}
: "${CORPUS:?name a corpus of images with text}" "${SYNONYMS:?name a file of the words that count for each class}"

"$(dirname "$0")/dmil_tables.sh" "$data" "$out" > /dev/null
for pooling in ${POOLINGS:-none max avg log}; do
  echo "== image level, $pooling"
  mmil evaluate "$out/keywords.h5" --model "$out/keyword-$pooling.h5" --synonyms "$SYNONYMS"
  echo "== patch level, $pooling"
  mmil pair-regions "$out/features.h5" "$out/keywords.h5" --model "$out/joint-$pooling.h5" -o "$out/pairs-$pooling.h5"
  mmil evaluate "$out/pairs-$pooling.h5" --synonyms "$SYNONYMS"
done
