"""A run's evaluations, and the best policy that they have found."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from dqn_runner.config.schema import Config
from dqn_runner.envs.pool import EnvPool
from dqn_runner.envs.spec import Spec
from dqn_runner.evaluation import evaluate, evaluation_pool
from dqn_runner.policy import Policy, pack_policy
from dqn_runner.runs import archive
from dqn_runner.runs.console import Display
from dqn_runner.runs.metrics import MetricsLog
from dqn_runner.runs.signals import Stop
from dqn_runner.seeding import derive_seed, isolated
from dqn_runner.training import Trainee


class Evaluator:
    """It has an env, a network and random streams of its own, so how often it runs cannot change training."""

    def __init__(self, config: Config, spec: Spec, device: torch.device, display: Display) -> None:
        self._config, self._display = config, display
        self.best_mean: float | None = None
        self._best: dict[str, Any] | None = None
        self._latest_mean: float | None = None
        self._pool: EnvPool | None = None
        if config.eval.episodes:
            with isolated(config.seed):
                self._policy = Policy(config, spec, device)
                self._pool = evaluation_pool(config.env)

    def periodic(self, trainee: Trainee, log: MetricsLog, stop: Stop) -> dict[str, Any]:
        metrics = self._evaluate("Evaluation", trainee, log, stop)
        self._latest_mean = metrics["eval_return_mean"]
        return metrics

    def closing(self, trainee: Trainee, log: MetricsLog, stop: Stop) -> dict[str, Any]:
        """On fresh episodes, so that stopping at a lucky evaluation does not flatter the result."""
        return self._evaluate("Closing evaluation", trainee, log, stop)

    def reached(self, goal: float | None) -> bool:
        return goal is not None and self._latest_mean is not None and self._latest_mean >= goal

    def _evaluate(self, title: str, trainee: Trainee, log: MetricsLog, stop: Stop) -> dict[str, Any]:
        assert self._pool is not None
        config, step = self._config, trainee.step
        self._policy.network.load_state_dict(trainee.network.state_dict())
        result = evaluate(self._policy, self._pool, config.eval, derive_seed(config.seed, title, step), stop=stop)
        metrics = result.metrics()
        mean = metrics["return_mean"]
        if self.best_mean is None or mean >= self.best_mean:
            self.best_mean, self._best = mean, pack_policy(trainee.network, trainee.spec, step)
            archive.write(self._best_file, self._best)
        notes = [f"{title} at step {step:,}: return {mean:,.2f} +/- {metrics['return_std']:,.2f}"]
        if "success_rate" in metrics:
            notes.append(f"success {metrics['success_rate']:.0%}")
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
        self._best_file = best_file
        if state:
            self.best_mean, self._best, self._latest_mean = state["best_mean"], state["best"], state["latest_mean"]
        if self._best:
            archive.write(best_file, self._best)
        else:
            best_file.unlink(missing_ok=True)

    def close(self) -> None:
        if self._pool is not None:
            self._pool.close()
