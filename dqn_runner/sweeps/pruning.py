"""Ending a search's job early, by Optuna's pruners.

A job is compared only with trials that had ended when its own was drawn, so the verdict depends on no clock, and is the
same after a resume.
"""

from pathlib import Path
from typing import Any

from dqn_runner.base.callback import Callback
from dqn_runner.storage.manifest import Manifest
from dqn_runner.sweeps.trials import Curve, mean_curve, point, read_curve, read_trials

STARTUP_TRIALS = 3  # that run to their end before the median is trusted
WARM_UP = 0.1  # the share of `total_steps` in which no run is pruned


class Pruning(Callback):
    def __init__(self, sweep: Path, number: int) -> None:
        self._sweep, self._number = sweep, number

    def on_start(self, run: Any) -> None:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        manifest, states = Manifest.read(self._sweep), optuna.trial.TrialState
        job, self._config = manifest.jobs[self._number], run.config.to_dict()
        total, hyperband = run.config.total_steps, manifest.sweeper["pruner"] == "hyperband"
        first = max(int(WARM_UP * total), min(run.config.eval.every, total))
        pruner = (
            optuna.pruners.HyperbandPruner(min(first, max(run.config.eval.every, total // 9)), total)
            if hyperband
            else optuna.pruners.MedianPruner(STARTUP_TRIALS, first)
        )
        follows = "eval_" in run.config.objective  # a search for few steps, say, still wants high returns
        study = optuna.create_study(
            study_name="search", pruner=pruner, direction=manifest.sweeper["direction"] if follows else "maximize"
        )
        *earlier, own = read_trials(manifest, self._sweep)[: (job.trial or 0) + 1]
        for past in earlier:
            trial, known = study.ask(), past.number < job.known_trials
            for step, value in past.curve.items() if known else ():
                trial.report(value, step)
                if hyperband:  # asking is what enters a trial in its rungs
                    trial.should_prune()
            if known and past.score is not None:
                study.tell(trial, past.score)
            else:
                study.tell(trial, state=states.PRUNED if known and past.pruned else states.FAIL)
        self._trial = study.ask()
        self._siblings = [
            read_curve(self._sweep / each.folder, self._config) for each in own.jobs[: own.jobs.index(job)]
        ]
        self._reported: set[int] = set()
        self._judge(run, read_curve(run.folder, self._config))

    def on_metrics(self, run: Any, metrics: dict[str, Any]) -> None:
        if found := point(metrics, self._config):
            self._judge(run, dict([found]))

    def _judge(self, run: Any, curve: Curve) -> None:
        """On the mean with the trial's earlier seeds."""
        means = mean_curve([curve, *self._siblings])
        for step in sorted(curve.keys() - self._reported):
            self._reported.add(step)
            self._trial.report(means[step], step)
            if self._trial.should_prune():
                run.prune()
