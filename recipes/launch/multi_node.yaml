compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 2
num_processes: 16  # on all nodes together
machine_rank: 0
rdzv_backend: static
same_network: true
gpu_ids: all
mixed_precision: 'no'  # the commands take --dtype instead
