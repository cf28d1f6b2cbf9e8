# One job at a time, each in a process of its own.
_target_: hydra_plugins.dqn_runner_plugin.JobLauncher
name: basic
