#!/bin/bash
# For a workspace with `compute=slurm compute.script=agents.sbatch`. Copy it there and adapt it.
# The flow submits it with the number of nodes, and with the srun command as its arguments.
#SBATCH --time=24:00:00
#SBATCH --mem=0
set -euo pipefail

# Load modules and name the nodes' S3 credentials here, for example:
#   module load cuda
#   export AWS_PROFILE=training NCCL_SOCKET_IFNAME=ib0

# Shards are read at random, so they belong on each node's own disk.
export FACEWRIGHT_CACHE="${FACEWRIGHT_CACHE:-/var/tmp/facewright-$(id -u)}"

exec "$@"
