# Through submitit on this machine, as many at once as its cores, GPUs and memory allow.
_target_: hydra_plugins.dqn_runner_plugin.JobLauncher
name: submitit_local
timeout_min: 60
signal_delay_s: 120
max_num_timeout: 100
cpus_per_task: null
gpus_per_node: null
mem_gb: null
