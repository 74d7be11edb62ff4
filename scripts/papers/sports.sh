#!/usr/bin/env bash
# MMDL on UIUC Sports: Table 3.
# Usage: sports.sh FOLDER_OF_CLASS_FOLDERS [OUT]
set -euo pipefail
data=$1 out=${2:-sports-results}

mmil extract "$data" --features paper -o "$out/features.h5"
mmil cross-validate "$out/features.h5" \
  --per-class "${PER_CLASS:-70}" --test-per-class "${TEST_PER_CLASS:-60}" --repeats "${REPEATS:-5}"
