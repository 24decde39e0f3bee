#!/bin/sh
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --time=1:00:00
#
# usage: sbatch [OPTION...] job.sbatch ./app [ARGUMENT...]
#
# Most jobs need only `srun perfweir run -- ./app`. This script runs the aggregator itself, which gives one place for
# all of a job's steps, a choice of its options, and a way in from the login nodes even if the job has only one node.

export PERFWEIR_DIR="${XDG_STATE_HOME:-$HOME/.local/state}/perfweir/$SLURM_JOB_ID"

perfweir serve --quiet --listen '*:0' --windows 10s,1m,10m,1h &
aggregator=$!
until [ -e "$PERFWEIR_DIR/endpoint" ] || ! kill -0 $aggregator; do sleep 0.1; done

trap : TERM # at the time limit, go on to the report
srun perfweir run -- "$@"
status=$?

kill $aggregator 2>/dev/null
wait $aggregator
perfweir report
exit $status
