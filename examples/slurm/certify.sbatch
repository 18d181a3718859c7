#!/usr/bin/env bash
# Runs the suite as one shard per task, and merges the shards into out/job-ID/report.json.
#
#   sbatch --ntasks=8 --gpus-per-task=1 certify.sbatch --backend ./libmine.so
#
# The arguments go to `opcert run`. All nodes must see the current folder. OPCERT names the program
# if it is not on the path.
#SBATCH --job-name=opcert
#SBATCH --ntasks=4
#SBATCH --cpus-per-task=4
#SBATCH --time=01:00:00
set -euo pipefail

opcert=${OPCERT:-opcert}
out=out/job-$SLURM_JOB_ID

# A shard that fails must not end the others. The merged report gives the job its exit status, and
# marks a shard that left no report.
srun --kill-on-bad-exit=0 --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" \
  "$opcert" run "$@" --out "$out" || true
"$opcert" report merge "$out"/shard-*/report.json --out "$out"
