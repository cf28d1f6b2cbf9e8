# A search. docs/sweeps.md has the keys.
defaults:
  - sampler: tpe
  - _self_

_target_: hydra_plugins.dqn_runner_plugin.JobSweeper
name: optuna
params: null
n_trials: 20
n_jobs: null
direction: maximize
seeds: 1
pruner: none
storage: null
study_name: null
