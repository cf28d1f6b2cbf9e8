"""Choosing trials with Optuna.

The study is rebuilt from the manifest and the jobs' summaries for each batch, and each trial has its own seed. So there
is no database to keep in step, and a resumed search draws exactly what an unbroken one would.
"""

from collections.abc import Sequence
from typing import Any

from hydra.core.override_parser.types import IntervalSweep, RangeSweep

from dqn_runner.config.library import Library
from dqn_runner.errors import InputError, import_extra
from dqn_runner.storage.manifest import Job
from dqn_runner.sweeps.axes import Axis
from dqn_runner.sweeps.plan import compose_job, corner_jobs
from dqn_runner.sweeps.settings import OptunaSweeper


class Search:
    def __init__(self, settings: OptunaSweeper, library: Library, axes: Sequence[Axis]) -> None:
        self._optuna = import_extra("optuna", "sweep", "hydra/sweeper=optuna")
        self._optuna.logging.set_verbosity(self._optuna.logging.ERROR)
        self._settings = settings
        self._library = library
        self._axes = axes
        self._space = {axis.key: self._distribution(axis) for axis in axes if axis.varies}
        if not self._space:
            raise InputError(
                "hydra/sweeper=optuna has nothing to search. Add, say, 'optimizer.lr=interval(1e-4,1e-2)'."
            )

    def corners(self) -> list[Job]:
        return corner_jobs(self._library, self._axes)

    def next_batch(self, history: Sequence[tuple[Job, float | None]]) -> list[Job]:
        """The trials that follow `history`, which pairs each earlier one with its score; none once there are enough."""
        optuna, settings = self._optuna, self._settings
        study = optuna.create_study(direction=settings.direction)
        scores = [score for _, score in history if score is not None]
        # Optuna ignores failed trials, and would go back to where they fail. They count as the worst so far.
        worst = (min if settings.direction == "maximize" else max)(scores, default=None)
        for job, score in history if scores else ():
            value = worst if score is None else score
            study.add_trial(optuna.trial.create_trial(params=job.params, distributions=self._space, value=value))

        batch = []
        for number in range(len(history), min(len(history) + (settings.n_jobs or 1), settings.n_trials)):
            study.sampler = self._sampler(number)
            batch.append(self._job(number, study.ask(self._space).params))
        return batch

    def _sampler(self, number: int) -> Any:
        sampler = self._settings.sampler
        seed = (sampler.seed * 1_000_003 + number) % 2**32
        if sampler.name == "random":
            return self._optuna.samplers.RandomSampler(seed)
        return self._optuna.samplers.TPESampler(seed=seed, n_startup_trials=sampler.n_startup_trials)

    def _job(self, number: int, params: dict[str, Any]) -> Job:
        texts = [axis.at(params[axis.key] if axis.varies else axis.choices[0]) for axis in self._axes]
        try:
            texts, config = compose_job(self._library, texts, [])
        except InputError as error:
            return Job(folder=str(number), overrides=texts, config=None, params=params, error=str(error))
        return Job(folder=str(number), overrides=texts, config=config.to_dict(), params=params)

    def _distribution(self, axis: Axis) -> Any:
        kinds, span = self._optuna.distributions, axis.span
        if isinstance(span, IntervalSweep):
            whole = isinstance(span.start, int) and isinstance(span.end, int)
            return (kinds.IntDistribution if whole else kinds.FloatDistribution)(
                span.start, span.end, log="log" in span.tags
            )
        if isinstance(span, RangeSweep) and isinstance(values := span.range(), range):
            low, high = sorted((values[0], values[-1]))
            return kinds.IntDistribution(low, high, step=abs(values.step))
        return kinds.CategoricalDistribution(axis.choices)
