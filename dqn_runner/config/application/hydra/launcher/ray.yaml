# See docs/distributed.md.
_target_: hydra_plugins.dqn_runner_plugin.JobLauncher
name: ray
address: null
n_jobs: null
cpus_per_task: 1
