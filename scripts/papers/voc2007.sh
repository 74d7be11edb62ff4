#!/usr/bin/env bash
# DMIL on PASCAL VOC2007: Tables 1 and 4.
# Usage: [CORPUS=...] voc2007.sh VOC2007_FOLDER [OUT]
set -euo pipefail
exec "$(dirname "$0")/dmil_tables.sh" "$1" "${2:-voc2007-results}"
