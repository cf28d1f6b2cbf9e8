"""What agents and callbacks are made of. `dqn_runner.extend` offers all of it to users."""
