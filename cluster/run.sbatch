#!/bin/bash
# Runs a job on one allocation. With spkrec on the PATH, from a folder that all nodes share:
#
#     sbatch [--account=A --partition=P --ntasks=N] run.sbatch baseline --corpus DIR --out DIR
#
# Near the time limit the run stops, is queued again and resumes. After any other stop, submit the
# same line again.
#
#SBATCH --job-name=spkrec
#SBATCH --ntasks=4
#SBATCH --mem-per-cpu=1500M
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --output=spkrec-%j.log
exec spkrec-srun "$@"
