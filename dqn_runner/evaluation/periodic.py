"""A run's evaluations, and the best policy that they have found."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, closing, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import torch

from dqn_runner.config.schema import Config
from dqn_runner.envs.base import Pool
from dqn_runner.envs.make import CannotOpen
from dqn_runner.envs.spec import Spec
from dqn_runner.evaluation.current import CurrentPolicy
from dqn_runner.evaluation.episodes import evaluate, evaluation_pool
from dqn_runner.evaluation.fit import check_fit
from dqn_runner.evaluation.matches import Match, told
from dqn_runner.evaluation.policy import Policy
from dqn_runner.evaluation.video.clips import Clips
from dqn_runner.learning.mistakes import naming_own_classes
from dqn_runner.offline import estimate
from dqn_runner.offline.estimate import Estimator
from dqn_runner.storage import archive
from dqn_runner.storage.files import replacing
from dqn_runner.storage.folder import RunFolder
from dqn_runner.storage.metrics import MetricsLog
from dqn_runner.system.console import Display
from dqn_runner.system.seeding import derive_seed, isolated
from dqn_runner.system.signals import Stop


class Evaluator:
    """It has envs, a network and random streams of its own, so how often it runs cannot change training."""

    def __init__(
        self,
        config: Config,
        spec: Spec,
        device: torch.device,
        display: Display,
        training: Pool | None,
        estimator: Estimator | None = None,
    ) -> None:
        """Without periodic evaluations, no env is opened until the `training` ones have been closed."""
        self._config, self._spec, self._display, self._training = config, spec, display, training
        self._estimator, self.is_active = estimator, bool(estimator or config.eval.episodes)
        self.best_mean: float | None = None
        self._best: dict[str, Any] | None = None
        self._latest_mean: float | None = None
        self._pool: Pool | None = None
        self._clips: Clips | None = None
        if self.is_active:
            with isolated(config.seed):
                self._policy = Policy(config, spec, device)
                self._match = Match.of(config, spec)
                if config.eval.every and config.eval.episodes:
                    self._open_beside_training()

    def _open_beside_training(self) -> None:
        try:
            self._clips = Clips(self._config) if self._config.eval.video else None
            self._pool = _open(self._config)
            check_fit(self._spec, self._pool.spec, "eval.env")
        except BaseException as error:
            self.close()
            if isinstance(error, CannotOpen):  # `try_out_envs` has opened this very one alone
                raise error.beside_another("Set eval.every=0, to evaluate once training has closed its env.") from error
            raise

    def periodic(self, current: CurrentPolicy, log: MetricsLog, stop: Stop) -> dict[str, Any]:
        metrics = self._evaluate(current, log, stop, closing=False)
        self._latest_mean = metrics.get("eval_return_mean")
        return {key: value for key, value in metrics.items() if isinstance(value, int | float)}

    def closing(self, current: CurrentPolicy, log: MetricsLog, stop: Stop) -> dict[str, Any]:
        """On fresh episodes, so that stopping at a lucky evaluation does not flatter the result."""
        if self._pool is None and self._training:
            self._training.retire()
        return self._evaluate(current, log, stop, closing=True)

    def reached(self, goal: float | None) -> bool:
        return goal is not None and self._latest_mean is not None and self._latest_mean >= goal

    def _evaluate(self, current: CurrentPolicy, log: MetricsLog, stop: Stop, closing: bool) -> dict[str, Any]:
        policy, saved, found = self._policy, current.pack(), {}
        policy.network.load_state_dict(saved["weights"])
        policy.wrapper_states = saved["wrappers"]
        if self._estimator:
            with isolated(self._config.seed), naming_own_classes():
                found = self._estimator(policy.agent, policy.network)
            self._display.say(f"Estimate at step {current.trainer.step:,}: {estimate.told(found)}")
        return found | (self._play(current, log, stop, closing) if self._config.eval.episodes else {})

    def _play(self, current: CurrentPolicy, log: MetricsLog, stop: Stop, closing: bool) -> dict[str, Any]:
        config, step, policy = self._config, current.trainer.step, self._policy
        title = "Closing evaluation" if closing else "Evaluation"
        seed = derive_seed(config.seed, title, step)
        with isolated(seed), _kept_or_opened(self._pool, partial(_open, config)) as pool:
            result = evaluate(policy, pool, config.eval, seed, stop=stop, match=self._match)
        if config.eval.video:
            with isolated(seed), _kept_or_opened(self._clips, partial(Clips, config)) as clips:
                gif, height, width = clips.film(policy, seed, stop, self._match)
            log.image(step, "final/video" if closing else "eval_video", gif, height, width)
            self._videos.mkdir(exist_ok=True)
            with replacing(self._videos / ("final.gif" if closing else f"step_{step:010d}.gif"), durable=False) as file:
                file.write(gif)
        metrics = result.metrics()
        mean = metrics["return_mean"]
        if self.best_mean is None or mean >= self.best_mean:
            self.best_mean, self._best = mean, current.pack()
            archive.write(self._best_file, self._best)
        notes = [f"{title} at step {step:,}: return {mean:,.2f} +/- {metrics['return_std']:,.2f}"]
        if "raw_return_mean" in metrics:
            notes.append(f"the env's own {metrics['raw_return_mean']:,.2f}")
        if "success_rate" in metrics:
            notes.append(f"success {metrics['success_rate']:.0%}")
        if self._match:
            notes.append(f"{told(metrics)} against {config.eval.opponent}")
        if result.capped:
            notes.append(
                f"{result.capped} of {config.eval.episodes} episodes hit eval.max_steps={config.eval.max_steps}"
            )
        self._display.say(", ".join(notes))
        return {f"eval_{key}": value for key, value in metrics.items()}

    def state_dict(self) -> dict[str, Any]:
        return {"best_mean": self.best_mean, "best": self._best, "latest_mean": self._latest_mean}

    def restore(self, state: Mapping[str, Any] | None, best_file: Path) -> None:
        """Go back to a checkpoint's state, or to none, and put the file of the best policy back with it."""
        self._best_file, self._videos = best_file, RunFolder(best_file.parents[1]).videos
        if state:
            self.best_mean, self._best, self._latest_mean = state["best_mean"], state["best"], state["latest_mean"]
        if self._best:
            archive.write(best_file, self._best)
        else:
            best_file.unlink(missing_ok=True)

    def close(self) -> None:
        if self._pool is not None:
            self._pool.close()
        if self._clips is not None:
            self._clips.close()


def try_out_envs(config: Config) -> Spec | None:
    """Open and close the evaluation's env before any other, if it can fail where training's did not."""
    if not config.eval.episodes:
        return None
    with isolated(config.seed):
        if config.eval.video and not config.eval.every:
            Clips(config).close()
        if not config.eval.env:
            return None
        with closing(_open(config)) as pool:
            return pool.spec


def _open(config: Config) -> Pool:
    return evaluation_pool(config.eval_env, config.num_envs, config.eval.episodes)


def _kept_or_opened(kept: Any, open_one: Callable[[], Any]) -> AbstractContextManager[Any]:
    return closing(open_one()) if kept is None else nullcontext(kept)
