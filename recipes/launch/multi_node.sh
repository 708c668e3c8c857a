#!/usr/bin/env bash
# Several machines. Run the same command on each, with its own NODE_RANK from 0:
#   NODES=2 GPUS_PER_NODE=8 NODE_RANK=0 MAIN_HOST=node0 multi_node.sh translate --model M --input F --output F
# Under `srun --ntasks-per-node 1`, NODES and NODE_RANK come from Slurm.
# Node 0 reads and writes all files; the others need only the model.
set -euo pipefail
nodes=${NODES:-${SLURM_NNODES:?set NODES to the number of machines}}
rank=${NODE_RANK:-${SLURM_NODEID:?set NODE_RANK to the number of this machine, from 0}}
exec accelerate launch --config_file "$(dirname "$0")/multi_node.yaml" \
    --num_machines "$nodes" --machine_rank "$rank" --num_processes "$((nodes * ${GPUS_PER_NODE:?set GPUS_PER_NODE}))" \
    --main_process_ip "${MAIN_HOST:?set MAIN_HOST to the address of node 0}" --main_process_port "${PORT:-29500}" \
    -m hf_lengthreward "$@"
