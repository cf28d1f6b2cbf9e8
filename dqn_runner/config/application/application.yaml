# How dqn-run sets Hydra up. Applications of your own that compose dqn_runner.conf get none of this folder.
hydra:
  job:
    name: run  # so that Python's logging goes to the run's own run.log
  sweep:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S}_sweep_${token:}
  help:
    app_name: dqn-run
    header: Train a deep Q-learning agent, resume a run or a sweep, or sweep over settings.
    footer: "exit status: 0 done, 1 failed while running, 2 bad config or input, 128 + N stopped by signal N and saved"
    template: |
      usage: dqn-run [-m] [GROUP=OPTION ...] [KEY=VALUE ...]

      ${hydra.help.header}

      groups and their options:
      $APP_CONFIG_GROUPS
      hydra/launcher: basic, joblib, ray, submitit_local, submitit_slurm
      hydra/sweeper: basic, optuna

      examples:
        dqn-run env=breakout buffer=prioritized
        dqn-run env=bitflip 'buffer=[her,prioritized,nstep]' optimizer.lr=3e-4
        dqn-run env=gym env.id=my_envs:Maze-v0 env.kwargs.size=9
        dqn-run resume=outputs/RUN total_steps=2e6
        dqn-run -m buffer=uniform,prioritized 'seed=range(5)' hydra/launcher=joblib hydra.launcher.n_jobs=2
        dqn-run env=pong --cfg job      (every key, with the value it would have)

      flags: --multirun (-m), --cfg (-c), --package (-p), --config-dir (-cd), --config-name (-cn), --info, --version.
      --hydra-help lists them all.

      ${hydra.help.footer}
