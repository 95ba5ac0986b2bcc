#!/usr/bin/env bash
# Lends an allocation's devices to a pool, with a worker on each node, and drains before the time
# ends. Further words go to the workers.
#
#   ENCKE_BROKER=lab1:7411 ENCKE_TOKEN=@$HOME/worker.token sbatch --gpus-per-node=2 deploy/lend.sbatch
#
#SBATCH --job-name=encke
#SBATCH --ntasks-per-node=1
# For the worker, its executors and its transfers. The CPU is lent as a device too.
#SBATCH --cpus-per-task=4
#SBATCH --time=4:00:00
# SIGTERM drains a worker. A job may run for ten minutes by default.
#SBATCH --signal=TERM@660
set -euo pipefail
: "${ENCKE_BROKER:?name the broker in ENCKE_BROKER}" "${ENCKE_TOKEN:?give the token of a worker}"
export STATE=${TMPDIR:-/tmp}/encke-$SLURM_JOB_ID

# On each node, where Slurm has set the variables for that node's share.
serve() {
  local cpus=${SLURM_CPUS_ON_NODE:-1} memory_mib=${SLURM_MEM_PER_NODE:-0}
  # Unset, these would mean every GPU of the node, and not none.
  export CUDA_VISIBLE_DEVICES=${CUDA_VISIBLE_DEVICES-} ROCR_VISIBLE_DEVICES=${ROCR_VISIBLE_DEVICES-}
  export POCL_MAX_PTHREAD_COUNT=$cpus
  # A worker sees its cgroup's limit, but not every cluster sets one.
  ((memory_mib)) || memory_mib=$((${SLURM_MEM_PER_GPU:-0} * ${SLURM_GPUS_ON_NODE:-0}))
  ((memory_mib)) || memory_mib=$((${SLURM_MEM_PER_CPU:-0} * cpus))
  ((memory_mib == 0)) || export ENCKE_BUFFER_MEMORY=${ENCKE_BUFFER_MEMORY:-$((memory_mib / 2))MiB}
  # This fails if another user has made the folder.
  mkdir -m 700 "$STATE-$SLURMD_NODENAME" || return
  exec encke worker --name "$SLURMD_NODENAME-$SLURM_JOB_ID" --label "slurm=$SLURM_JOB_ID" \
    --state "$STATE-$SLURMD_NODENAME" "$@"
}
clean_up() { rm -rf "$STATE-$SLURMD_NODENAME"; }

# --wait=0 lets each worker drain for as long as it needs after the first has left. Without
# --whole, some versions of Slurm give the step one of the allocation's CPUs.
srun --wait=0 --whole bash -c "$(declare -f serve); serve \"\$@\"" serve "$@"
# Only once every worker has exited with 0. Otherwise a folder may hold the only copy of a buffer.
srun bash -c "$(declare -f clean_up); clean_up"
