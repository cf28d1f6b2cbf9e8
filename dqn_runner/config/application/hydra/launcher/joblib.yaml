# Jobs in parallel on this machine.
_target_: hydra_plugins.dqn_runner_plugin.JobLauncher
name: joblib
n_jobs: -1  # -1: one on each core
