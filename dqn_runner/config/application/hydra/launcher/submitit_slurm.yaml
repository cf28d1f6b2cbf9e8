# As SLURM job arrays.
defaults:
  - submitit_local
  - _self_

name: submitit_slurm
partition: null
qos: null
account: null
comment: null
constraint: null
exclude: null
gres: null
cpus_per_gpu: null
gpus_per_task: null
mem_per_gpu: null
mem_per_cpu: null
array_parallelism: 256
max_array_size: 1000  # SLURM's MaxArraySize is 1,001 unless the site has changed it
setup: null
additional_parameters: null
