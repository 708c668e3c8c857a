compute_environment: LOCAL_MACHINE
# Only this type starts several local processes without MPI. With --device cpu they use no GPU.
distributed_type: MULTI_GPU
num_machines: 1
num_processes: 2
main_process_ip: 127.0.0.1
mixed_precision: 'no'  # the commands take --dtype instead
