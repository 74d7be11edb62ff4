#!/usr/bin/env bash
# The network route with plain sbatch: scripts/sbatch-example.sh DATA DIR [SHARDS [EXTRACT OPTION...]]
# Give your partition, account and GPUs in SBATCH_PARTITION, SBATCH_ACCOUNT and SBATCH_GRES, and run `mmil download`
# first if the nodes have no network. Run it again after a failure: finished work is not done twice.
set -euo pipefail
data=$1 out=$2 shards=${3:-8}
shift $(($# < 3 ? $# : 3))
mkdir -p "$out/logs"
submit() { sbatch --parsable --time 60 --cpus-per-task "${CORES:-4}" --output "$out/logs/%x-%A-%a.log" "$@"; }

# The count is an argument, since Slurm's own is wrong when a few tasks are submitted again, as with --array=3.
# With exec, the signal before the time limit reaches mmil, which keeps its work.
extract=$(submit --job-name extract --array "0-$((shards - 1))" --signal B:TERM@60 /dev/stdin \
  "$data" "$out" "$shards" "$@" << 'END'
#!/usr/bin/env bash
exec mmil extract "$1" --shard "$SLURM_ARRAY_TASK_ID/$3" -o "$2/shards-$3/features.$SLURM_ARRAY_TASK_ID.h5" "${@:4}"
END
)

submit --job-name train --dependency "afterok:${extract%%;*}" --kill-on-invalid-dep yes /dev/stdin \
  "$out" "$shards" << 'END'
#!/usr/bin/env bash
set -e
cd "$1"
mmil merge "shards-$2"/features.*.h5 -o features.h5
mmil split features.h5 -o split.csv
mmil train-classifier features.h5 --split split.csv -o model.h5
mmil evaluate features.h5 --model model.h5 --json > figures.json
mmil report features.h5 model.h5 -o report.html
END
