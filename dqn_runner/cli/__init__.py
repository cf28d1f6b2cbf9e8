"""The commands: dqn-run, dqn-eval and dqn-report."""
