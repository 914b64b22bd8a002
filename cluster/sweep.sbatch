#!/bin/bash
# Runs a job once for each setting, as an array with an index for each. Run N goes to DIR/N, and
# all share DIR/store:
#
#     sbatch [--account=A --partition=P --ntasks=N] --array=1-2 sweep.sbatch DIR \
#         ubm.components=256 ubm.components=1024 -- baseline --corpus CORPUS
#
#SBATCH --job-name=spkrec-sweep
#SBATCH --ntasks=4
#SBATCH --mem-per-cpu=1500M
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --output=spkrec-%A-%a.log
set -euo pipefail
folder=${1:?name the folder of the sweep}
settings=()
while shift && [[ ${1:?put -- between the settings and the job} != -- ]]; do settings+=("$1"); done
shift

number=${SLURM_ARRAY_TASK_ID:-0}
if ((number < 1 || number > ${#settings[@]})); then
    echo "error: there are ${#settings[@]} settings, so submit with --array=1-${#settings[@]}" >&2
    exit 2
fi
exec spkrec-srun "$@" --set "${settings[number - 1]}" --out "$folder/$number" --store "$folder/store"
