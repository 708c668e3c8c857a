#!/usr/bin/env bash
# One GPU:  GPU=1 one_gpu.sh translate --model M --input test.en --output test.de
set -euo pipefail
exec accelerate launch --config_file "$(dirname "$0")/one_gpu.yaml" ${GPU:+--gpu_ids "$GPU"} \
    -m hf_lengthreward "$@"
