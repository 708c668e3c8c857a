#!/usr/bin/env bash
# Several GPUs of one machine, by default all:  GPUS=4 multi_gpu.sh tune --model M --source dev.en --reference dev.de
set -euo pipefail
gpus=${GPUS:-$(python -c "import torch; print(torch.cuda.device_count())")}
exec accelerate launch --config_file "$(dirname "$0")/multi_gpu.yaml" \
    --num_processes "$gpus" --main_process_port "${PORT:-29500}" \
    -m hf_lengthreward "$@"
