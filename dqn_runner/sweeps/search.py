"""Choosing trials with Optuna.

The study is rebuilt from the folder for each batch, and each trial is drawn with its own seed, so a resumed search
draws exactly what an unbroken one would. The database is only a copy, for Optuna's own tools.
"""

import sqlite3
from collections.abc import Sequence
from functools import partial
from typing import Any

from hydra.core.override_parser.types import IntervalSweep, RangeSweep

from dqn_runner.config.secrets import MASK, without_passwords
from dqn_runner.errors import InputError, brief, import_extra, warn
from dqn_runner.storage.manifest import Job
from dqn_runner.sweeps.axes import Axis
from dqn_runner.sweeps.plan import Plan
from dqn_runner.sweeps.settings import OptunaSweeper
from dqn_runner.sweeps.trials import Trial


class Search:
    def __init__(self, settings: OptunaSweeper, plan: Plan) -> None:
        self._optuna = import_extra("optuna", "sweep", "hydra/sweeper=optuna")
        self._optuna.logging.set_verbosity(self._optuna.logging.ERROR)
        self.settings, self._plan, self._axes = settings, plan, plan.axes()
        self._space = {axis.key: self._distribution(axis) for axis in self._axes if axis.varies}
        self._name = settings.study_name or (plan.folder.name if settings.storage else "search")
        self._copying = MASK not in (settings.storage or "")
        if not self._copying:
            warn(
                "The password of hydra.sweeper.storage is never saved, so that database will lack the new trials. "
                "Type the address beside resume=, now or later, and it gets them."
            )
        if not self._space:
            raise InputError(
                "hydra/sweeper=optuna has nothing to search. Add, say, 'optimizer.lr=interval(1e-4,1e-2)'."
            )
        if settings.seeds > 1 and "seed" in self._space:
            raise InputError("hydra.sweeper.seeds gives each trial its seeds, so seed cannot be searched. Keep one.")

    def check_new(self, corners: Sequence[Job]) -> None:
        for config in (job.config for job in corners if job.config and self.settings.pruner != "none"):
            if not (config["eval"]["episodes"] and 0 < config["eval"]["every"] < config["total_steps"]):
                raise InputError("hydra.sweeper.pruner goes by periodic evaluations. Set eval.every below total_steps.")
        if self.settings.storage:
            try:
                taken = self._name in self._optuna.get_all_study_names(self.settings.storage)
            except Exception as error:
                raise InputError(
                    f"hydra.sweeper.storage cannot be opened ({without_passwords(brief(error))[:200]}). Try sqlite:///search.db"
                ) from error
            if taken:
                raise InputError(f"The storage has a study {self._name} already. Set another hydra.sweeper.study_name.")

    def next_jobs(self, trials: Sequence[Trial]) -> list[Job]:
        """The next seed of the trials that are owed one, or else new trials. None once there are enough.

        With a pruner, a trial's seeds run one after another, so that a pruned one saves the rest.
        """
        settings, number = self.settings, len(self._plan.manifest.jobs)
        wanted = [
            (trial.number, len(trial.jobs), trial.params, trial.jobs[0].known_trials)
            for trial in trials
            if trial.finished and len(trial.jobs) < settings.seeds
        ]
        if not wanted:
            study = self._optuna.create_study(direction=settings.direction)
            self._add_history(study, trials)
            for new in range(len(trials), min(len(trials) + (settings.n_jobs or 1), settings.n_trials)):
                study.sampler = self._sampler(new)
                params = study.ask(self._space).params
                wanted += [
                    (new, seed, params, len(trials))
                    for seed in range(settings.seeds if settings.pruner == "none" else 1)
                ]
        return [self._job(number + i, *each) for i, each in enumerate(wanted)]

    def copy_to_database(self, trials: Sequence[Trial]) -> None:
        """Add the trials that it lacks. One that has ended otherwise since, as after a retry, is added anew."""
        try:
            if self._copying:
                study = self._optuna.create_study(
                    storage=self._storage(),
                    study_name=self._name,
                    direction=self.settings.direction,
                    load_if_exists=True,
                )
                held = {
                    (each.user_attrs.get("trial"), each.state, each.value) for each in study.get_trials(deepcopy=False)
                }
                ended = (trial for trial in trials if not trial.finished or len(trial.jobs) == self.settings.seeds)
                for frozen in map(self._frozen, ended):
                    if (frozen.user_attrs["trial"], frozen.state, frozen.value) not in held:
                        study.add_trial(frozen)
        except Exception as error:
            self._copying = False
            cause = without_passwords(brief(error))[:200]
            warn(f"Optuna's database cannot be written ({cause}). The search goes on without it.")

    def _storage(self) -> Any:
        """A folder's name may hold what an address would read as its own signs."""
        connect = partial(sqlite3.connect, self._plan.folder / "optuna.db")
        return self.settings.storage or self._optuna.storages.RDBStorage("sqlite://", {"creator": connect})

    def _add_history(self, study: Any, trials: Sequence[Trial]) -> None:
        """Optuna ignores failed trials, and would go back to where they fail. They count as the worst so far."""
        scores = [trial.score for trial in trials if trial.score is not None]
        worst = (min if self.settings.direction == "maximize" else max)(scores, default=None)
        for trial in trials if scores else ():
            study.add_trial(self._frozen(trial, worst))

    def _frozen(self, trial: Trial, if_failed: float | None = None) -> Any:
        states, score = self._optuna.trial.TrialState, if_failed if trial.score is None else trial.score
        state = states.PRUNED if trial.pruned else states.FAIL if score is None else states.COMPLETE
        return self._optuna.trial.create_trial(
            state=state,
            value=score if state == states.COMPLETE else None,
            params=trial.params,
            distributions=self._space,
            intermediate_values=trial.curve if trial.pruned or if_failed is None else {},
            user_attrs={"trial": trial.number, "folders": [job.folder for job in trial.jobs]},
        )

    def _sampler(self, number: int) -> Any:
        sampler = self.settings.sampler
        seed = (sampler.seed * 1_000_003 + number) % 2**32
        if sampler.name == "random":
            return self._optuna.samplers.RandomSampler(seed)
        return self._optuna.samplers.TPESampler(seed=seed, n_startup_trials=sampler.n_startup_trials)

    def _job(self, number: int, trial: int, seed: int, params: dict[str, Any], known: int) -> Job:
        """All trials have the same seeds, counted up from the config's."""
        texts = [axis.at(params[axis.key] if axis.varies else axis.choices[0]) for axis in self._axes]
        try:
            job = self._plan.job(texts, number, [])
            if self.settings.seeds > 1 and job.config:
                texts = [*(text for text in texts if not text.startswith("seed=")), f"seed={job.config['seed'] + seed}"]
                job = self._plan.job(texts, number, [])
        except InputError as error:
            job = Job(folder=str(number), overrides=texts, config=None, error=str(error))
        return job.model_copy(update={"params": params, "trial": trial, "known_trials": known})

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
