#!/bin/bash
# `facewright train` under torchrun, with no workspace and no S3. Submit it again to resume.
#   sbatch --nodes=4 --gpus-per-node=8 infra/train.sbatch PHOTOS --out MODEL train.batch_size=4096
#SBATCH --job-name=facewright
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --time=24:00:00
#SBATCH --mem=0
set -euo pipefail

# Without this, ranks that torchrun has restarted never find each other.
export TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1

# A batch script runs on the first node of its allocation.
exec srun --kill-on-bad-exit torchrun \
    --nnodes="$SLURM_JOB_NUM_NODES" --nproc-per-node="${RANKS_PER_NODE:-auto}" --max-restarts=3 \
    --rdzv-backend=c10d --rdzv-id="$SLURM_JOB_ID" \
    --rdzv-endpoint="$SLURMD_NODENAME:$((20000 + SLURM_JOB_ID % 10000))" \
    --module facewright train "$@"
