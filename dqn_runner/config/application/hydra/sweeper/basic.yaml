# One job for each combination.
_target_: hydra_plugins.dqn_runner_plugin.JobSweeper
name: basic
params: null
max_batch_size: null  # the most jobs under way at once
