"""Opening a run to go on with it."""

from collections.abc import Iterator, Mapping
from typing import Any

from dqn_runner.config.partial import as_override
from dqn_runner.config.resume import differences
from dqn_runner.config.schema import Config
from dqn_runner.config.validation import validate
from dqn_runner.envs.base import Progress
from dqn_runner.errors import InputError, Interrupted, as_argument
from dqn_runner.run.configure import checked_changes
from dqn_runner.storage.checkpoints import Checkpoints, Loaded
from dqn_runner.storage.folder import RunFolder
from dqn_runner.system.console import Display
from dqn_runner.system.signals import Stop
from dqn_runner.trackers.tracking import send_finished

_WORTH_A_BAR = 200  # steps to replay


def is_complete(config: Config, saved: Config, summary: Mapping[str, Any]) -> bool:
    if summary.get("status") != "finished":
        return False
    goal = summary.get("stop_at_return", saved.stop_at_return)
    same_end = config.total_steps == summary.get("total_steps") and config.stop_at_return == goal
    return same_end or config.total_steps <= summary["steps"]


def send_complete(config: Config, saved: Config, folder: RunFolder, steps: int, display: Display) -> None:
    """All that is left to do for a finished run is to bring its trackers up to date."""
    if clients := config.tracker.options:
        folder.write_config(
            saved := saved.model_copy(update={key: getattr(config, key) for key in ("tracker", "name", "tags")})
        )
        display.say(f"Sending {folder.path} to {' and '.join(clients)}")
        send_finished(folder, clients, display.warn)
    if unused := [key for key, _ in changes(saved, config) if key != "total_steps"]:
        display.warn(f"No step is left, so {', '.join(unused)} changed nothing. To evaluate again, use dqn-eval.")
    longer = [
        f"total_steps={2 * max(steps, config.total_steps)}",
        *["stop_at_return=null"] * (config.stop_at_return is not None),
    ]
    display.say(f"{folder.path} is finished, at step {steps:,}. To extend it: {folder.resume_command(*longer)}")


def changes(saved: Config, config: Config) -> Iterator[tuple[str, Any]]:
    """Each key that differs, with its saved value."""
    return ((key, then) for key, then, _ in differences(saved, config) if key not in ("resume", "run_dir"))


def way_back(saved: Config, config: Config, folder: RunFolder) -> str | None:
    """Changes are kept in `config.yaml`, so one that was typed to get past a problem outlasts it."""
    undo = [(key, value) for key, value in changes(saved, config) if key != "total_steps"]
    if not undo:
        return None
    texts = (f"{key}={as_override(value)}" for key, value in undo)
    return f"The changed settings stay with the run. To change them back: {folder.resume_command(*texts)}"


def check_checkpoint(loaded: Loaded | None, config: Config, folder: RunFolder, summary: Mapping[str, Any]) -> None:
    """Refuse to start again a run that has saved, and to go on under a config that was edited past the rules."""
    if loaded is None and _has_saved(folder, summary):
        checkpoints = Checkpoints(folder.checkpoints)
        weights = [checkpoints.best, *sorted(checkpoints.snapshot(0).parent.glob("step_*.npz"), reverse=True)]
        left = next((as_argument("init_from", path) for path in weights if path.exists()), "init_from")
        raise InputError(
            f"{folder.path} has saved before, but its checkpoints/step_* folders are gone, and starting again would "
            f"wipe its logs. Copy them back, or start a new run from weights that are left, with {left}"
        )
    if loaded and "config" in loaded.state:
        try:
            checked_changes(validate(loaded.state["config"]), config, folder.path)
        except InputError as error:
            raise InputError(f"{folder.config} has been edited since the run saved. {error}") from error


def _has_saved(folder: RunFolder, summary: Mapping[str, Any]) -> bool:
    if summary:
        return bool(summary.get("checkpoint_seconds")) or summary.get("status") == "finished"
    return folder.metrics.exists() and folder.metrics.stat().st_size > 0  # a run writes its summary before any line


def replay_progress(config: Config, display: Display, stop: Stop) -> Progress:
    def show(done: int, total: int, history: int) -> None:
        if stop.signal:
            raise Interrupted(stop.signal)
        if history and not done:
            display.say(
                f"Replaying {total:,} steps, in case {config.env.id} or its wrappers carry state between episodes. "
                "If they do not, add env.episodic=true, and only the open episode is replayed."
            )
        if total >= _WORTH_A_BAR:
            display.show_progress(done, total, f"replayed {done:,}/{total:,} steps")

    return show
