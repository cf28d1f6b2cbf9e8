"""Everything around the loop: logging, evaluation, checkpoints, callbacks and the summary."""

import math
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from statistics import fmean
from typing import Any

from dqn_runner.config.keys import flatten, within
from dqn_runner.config.schema import Config
from dqn_runner.config.secrets import for_others
from dqn_runner.errors import Interrupted, RunError
from dqn_runner.evaluation.current import CurrentPolicy
from dqn_runner.evaluation.periodic import Evaluator
from dqn_runner.learning.loop import Finished, Trainer
from dqn_runner.learning.mistakes import OwnClassFailed
from dqn_runner.learning.schedules import crossed
from dqn_runner.networks.weights import all_finite, sha256
from dqn_runner.run.callbacks import CallbackFailed, Callbacks, RunHandle
from dqn_runner.storage import archive
from dqn_runner.storage.checkpoints import Checkpoints, Loaded
from dqn_runner.storage.folder import RunFolder
from dqn_runner.storage.metrics import MetricsLog
from dqn_runner.system.console import Display
from dqn_runner.system.signals import Stop

RECENT = 100  # episodes in the running means
PACE_SLICES = 60  # in the speed shown: the whole run's mean would hold the far quicker warm-up for hours
SLICE_SECONDS, SUMMARY_SECONDS = 0.25, 2.0


class Supervisor:
    def __init__(
        self,
        config: Config,
        folder: RunFolder,
        trainer: Trainer,
        evaluator: Evaluator,
        callbacks: Callbacks,
        display: Display,
        facts: Mapping[str, Any],
        loaded: Loaded | None,
    ) -> None:
        """`facts` go into the summary as they are. `loaded` is the checkpoint that the trainer was restored from."""
        self.config, self.folder, self.trainer, self.evaluator = config, folder, trainer, evaluator
        self._callbacks, self._display, self._facts = callbacks, display, facts
        self._checkpoints = Checkpoints(folder.checkpoints)
        self._tasks: dict[str, tuple[int, Callable[[Stop], None]]] = {
            "log": (config.log_every, self._log),
            "eval": (config.eval.every * evaluator.is_active, self._evaluate),
            "snapshot": (config.checkpoint.snapshot_every, self._snapshot),
            "checkpoint": (config.checkpoint.every, self._checkpoint),
        }
        state = loaded.state["run"] if loaded else {}
        self._done: dict[str, int] = state.get("done", dict.fromkeys(self._tasks, 0))  # each one's last turn
        self._episodes: int = state.get("episodes", 0)
        self._seconds: float = state.get("seconds", 0.0)
        self._returns: deque[float] = deque(state.get("returns", ()), RECENT)
        self._successes: deque[float] = deque(state.get("successes", ()), RECENT)
        self._told_of_raw: bool = state.get("told_of_raw", False)
        self._policy = CurrentPolicy(trainer, config.eval.average, state.get("average"))
        self._closing: dict[str, Any] = {}
        self._saved_step = trainer.step if loaded else -1
        self.has_saved = False  # since it was started or resumed
        self._save_seconds: float = state.get("save_seconds", 0.0)

        # From here on the folder changes: it goes back to how it was at the checkpoint.
        folder.checkpoints.mkdir(exist_ok=True)
        if apart := self._checkpoints.set_apart_after(
            trainer.step, folder.clips(), [self._checkpoints.best, folder.metrics]
        ):
            display.say(f"What the run had saved after step {trainer.step:,} is set apart in {apart}")
        evaluator.restore(state.get("evaluator"), self._checkpoints.best)
        self.log = MetricsLog(folder, trainer.step, state.get("logs", {}))
        self._handle = RunHandle(config, folder.path, self._policy, self.log)
        self._handle.stopped = state.get("stopped_short_of") == config.total_steps  # a new budget lifts a stop
        self._ended = False
        self._timed = trainer.step, self._seconds
        shown = for_others(saved := config.to_dict(), saved)
        settings = {k: v for k, v in flatten(shown).items() if not within(k, "run_dir", "resume", "settled")}
        self.log.hyperparameters({**settings, "buffer": ",".join(config.buffer.options) or "uniform"})

    @property
    def pruned(self) -> bool:
        return self._handle.pruned and self.trainer.step < self.config.total_steps

    def run(self, stop: Stop) -> None:
        """Train to the end. On a signal, save and raise `Interrupted`."""
        config, trainer = self.config, self.trainer
        self.write_summary("running")
        self._callbacks.start(self._handle)
        if trainer.step == 0 and (config.init_from or config.buffer.preload or config.data.path):
            self._checkpoint(stop)  # a resume must not depend on files elsewhere
        try:
            self._train(stop)
        except (Interrupted, CallbackFailed):
            with suppress(CallbackFailed):
                self._checkpoint(stop)
            raise
        except OwnClassFailed:  # in mid-update, where a checkpoint would not resume exactly
            if trainer.updates and all_finite(trainer.network):
                self._snapshot(stop)
            raise
        self._checkpoint(stop)  # before the closing evaluation, which is no part of an extended run
        if self.evaluator.is_active and not self.pruned:
            self._closing = self.evaluator.closing(self._policy, self.log, stop)
            if "eval_raw_return_mean" in self._closing and not self._told_of_raw:
                self._tell_of_raw()
            final = {**self._closing, "best_eval_return_mean": self.evaluator.best_mean}
            numbers = {f"final/{key}": value for key, value in final.items() if isinstance(value, int | float)}
            self.log.scalars(trainer.step, numbers)
        self.log.sync()

    def end(self, status: str, error: str | None = None) -> None:
        """Write the last summary, and tell the callbacks. One that fails turns a finished run into a failed one."""
        with suppress(OSError):
            self.log.flush()
        summary = self.write_summary(status, error)
        if not self._ended:
            self._ended = True
            for failure in self._callbacks.end(self._handle, summary):
                if status == "finished":
                    raise failure
                self._display.warn(str(failure))

    def _train(self, stop: Stop) -> None:
        config, trainer = self.config, self.trainer
        rate, shown, summarised = 0.0, time.monotonic(), time.monotonic()
        marks = deque([(trainer.step, self._seconds)], PACE_SLICES)
        self._run_due_tasks(stop)
        while not (
            trainer.step >= config.total_steps
            or self._handle.stopped
            or self.pruned
            or self.evaluator.reached(config.stop_at_return)
        ):
            if stop.signal:
                raise Interrupted(stop.signal)
            before, updates, started = trainer.step, trainer.updates, time.monotonic()
            due = [before - before % every + every for every, _ in self._tasks.values() if every]
            until = min(config.total_steps, before + 1 + int(rate * SLICE_SECONDS), *due, self._policy.due)
            # Where slices fall depends on the clock, and what a callback sees of the run must not.
            self._record(trainer.advance(until, stop, each_episode=self._callbacks.read_metrics))
            if trainer.updates > updates and not all_finite(trainer.network):
                raise self._diverged("The weights")
            self._policy.follow()
            elapsed = max(time.monotonic() - started, 1e-6)
            self._seconds += elapsed
            rate = min((trainer.step - before) / elapsed, 1.5 * rate + 1000)
            self._run_due_tasks(stop)

            now = time.monotonic()
            if now - shown >= SLICE_SECONDS or trainer.step >= config.total_steps:
                shown = now
                pace = (trainer.step - marks[0][0]) / (self._seconds - marks[0][1])
                marks.append((trainer.step, self._seconds))
                self._display.progress(trainer.step, config.total_steps, pace, self._recent_return())
            if now - summarised >= SUMMARY_SECONDS:
                summarised = now
                self.log.flush()
                self.write_summary("running")

    def _run_due_tasks(self, stop: Stop) -> None:
        step = self.trainer.step
        self._callbacks.deliver(self._handle)
        for name, (every, task) in self._tasks.items():
            if crossed(self._done[name], step, every):
                task(stop)
                self._done[name] = step
                self._callbacks.deliver(self._handle)

    def _write(self, step: int, row: Mapping[str, Any]) -> None:
        if not self._told_of_raw and ("episode_raw_return" in row or "eval_raw_return_mean" in row):
            self._tell_of_raw()
        self.log.log(step, row)
        self._callbacks.post({"step": step, **row})

    def _tell_of_raw(self) -> None:
        self._told_of_raw = True
        self._display.note(
            "env.wrappers change the reward, and every score includes that. The env's own sum is logged as "
            "episode_raw_return and eval_raw_return_mean. A learning aid belongs in env.train_wrappers."
        )

    def _record(self, finished: list[Finished]) -> None:
        for step, episode, worker in finished:
            row = {"episode_return": episode.score, "episode_length": episode.length}
            if episode.raw_score is not None and not math.isnan(episode.raw_score):
                row["episode_raw_return"] = episode.raw_score
            row |= {key: value for key, value in episode.info.items() if key not in ("step", "worker", *row)}
            self._write(step, row if worker is None else {**row, "worker": worker})
            if worker is not None:
                self.log.scalars(step, row)  # under the plain run's tags too, so that their curves overlay
            self._episodes += 1
            self._returns.append(episode.score)
            if "is_success" in episode.info or self._successes:
                self._successes.append(episode.info.get("is_success", 0.0))

    def _log(self, stop: Stop) -> None:
        rows = self.trainer.metrics()
        if not all(math.isfinite(value) for row in rows for value in row.values()):
            raise self._diverged("The loss or its gradient")
        if self._successes:
            rows[0]["success_rate"] = fmean(self._successes)
        for row in rows:
            self._write(self.trainer.step, row)
        (step, seconds), self._timed = self._timed, (self.trainer.step, self._seconds)
        if self._seconds > seconds:
            self.log.timing(self.trainer.step, self._seconds, (self.trainer.step - step) / (self._seconds - seconds))

    def _diverged(self, what: str) -> RunError:
        return RunError(
            f"Training diverged. {what} became NaN or infinite. Lower optimizer.lr, set agent.max_grad_norm, or scale "
            "the env's rewards and observations."
        )

    def _evaluate(self, stop: Stop) -> None:
        self._write(self.trainer.step, self.evaluator.periodic(self._policy, self.log, stop))

    def _snapshot(self, stop: Stop) -> None:
        path = self._checkpoints.snapshot(self.trainer.step)
        path.parent.mkdir(exist_ok=True)
        archive.write(path, self._policy.pack())

    def _checkpoint(self, stop: Stop) -> None:
        trainer, checkpoints, started = self.trainer, self._checkpoints, time.monotonic()
        if trainer.step == self._saved_step:
            return
        callbacks, failure = self._callbacks.state_dict()
        try:
            state, segments = trainer.save(checkpoints.replay if self.config.checkpoint.replay else None)
            run = {
                "done": {**self._done, "checkpoint": trainer.step},
                "episodes": self._episodes,
                "seconds": self._seconds,
                "save_seconds": self._save_seconds,
                "returns": list(self._returns),
                "successes": list(self._successes),
                "evaluator": self.evaluator.state_dict(),
                "average": self._policy.state_dict(),
                "logs": self.log.sync(),
                "callbacks": callbacks,
                "told_of_raw": self._told_of_raw,
                "stopped_short_of": self.config.total_steps if self._handle.stopped else None,
            }
            policy = self._policy.pack()
            whole = {"trainee": state, "run": run, "threads": self._facts["threads"], "config": self.config.to_dict()}
            checkpoints.save(trainer.step, whole, policy, segments)
        except BaseException:
            checkpoints.sweep_up()
            raise
        checkpoints.prune(self.config.checkpoint.keep)
        self._saved_step = trainer.step
        elapsed = time.monotonic() - started
        self._seconds += elapsed
        self._save_seconds += elapsed
        if not self.has_saved:
            self.has_saved = True
            self.write_summary("running")  # its `checkpoint_seconds` tell a resume that checkpoints must exist
        if failure:
            raise failure

    def _recent_return(self) -> float | None:
        return fmean(self._returns) if self._returns else None

    def write_summary(self, status: str, error: str | None = None) -> dict[str, Any]:
        trainer, running = self.trainer, status == "running"
        summary = {
            "status": status,
            "steps": trainer.step,
            "total_steps": self.config.total_steps,
            "stop_at_return": self.config.stop_at_return,
            "updates": trainer.updates,
            "backend": trainer.backend,
            "episodes": self._episodes,
            "train_seconds": self._seconds,
            "checkpoint_seconds": self._save_seconds,
            "steps_per_second": trainer.step / self._seconds if self._seconds else 0.0,
            "recent_return": self._recent_return(),
            **dict.fromkeys(("eval_return_mean", "eval_return_std", "eval_success_rate")),
            **self._closing,
            "best_eval_return_mean": self.evaluator.best_mean,
            "weights_sha256": None if running else sha256(trainer.network),
            **({"error": error} if error else {}),
            **self._facts,
        }
        self.folder.write_summary(summary, durable=not running)
        return summary
