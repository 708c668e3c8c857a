#!/usr/bin/env bash
# Several CPU processes of one machine:  RANKS=8 THREADS=2 cpu.sh translate --model M --input test.en --output test.de
set -euo pipefail
export OMP_NUM_THREADS=${THREADS:-1}
if [[ $(uname) == Darwin ]]; then loopback=lo0; else loopback=lo; fi
export GLOO_SOCKET_IFNAME=${GLOO_SOCKET_IFNAME:-$loopback}
exec accelerate launch --config_file "$(dirname "$0")/cpu.yaml" \
    --num_processes "${RANKS:-2}" --num_cpu_threads_per_process "$OMP_NUM_THREADS" --main_process_port "${PORT:-29500}" \
    -m hf_lengthreward "$@" --device cpu
