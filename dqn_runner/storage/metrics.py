"""`metrics.jsonl` and TensorBoard: the same values in both, and both cut back to the checkpoint on resume."""

import json
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb

from dqn_runner.errors import RunError, caution
from dqn_runner.storage.files import replacing
from dqn_runner.storage.folder import RunFolder
from dqn_runner.storage.records import record

SPEED = "steps_per_second"
RUNNERS_NAMES = frozenset(
    {
        *("step", "worker", "worker_step", "episode_return", "episode_length", "is_success", "success_rate"),
        *("episode_raw_return", "eval_raw_return_mean"),
        *("loss", "q_mean", "grad_norm", "learning_rate", "epsilon", "noise_scale", "replay_fill"),
        *("eval_return_mean", "eval_return_std", "eval_length_mean", "eval_success_rate", "eval_capped"),
        *(f"eval_{end}_rate{side}" for end in ("win", "draw", "loss") for side in ("", "_first", "_second")),
        *("estimate", "estimate_low", "estimate_high", "estimate_episodes", "logged_return", "disagreement"),
        "effective_sample_size",
        *("hindsight_episodes", "describer_accuracy", "staleness", "staleness_max", "dropped_rounds"),
    }
)


def check_own_name(name: Any, source: str) -> None:
    """A user's number under one of the runner's names would pass for the runner's in every curve and report."""
    if not isinstance(name, str) or name in RUNNERS_NAMES:
        raise RunError(f"{source} cannot log {name!r}. Give it a name that the runner does not use, as 'my_{name}'.")


class MetricsLog:
    def __init__(self, folder: RunFolder, step: int, sizes: Mapping[str, int]) -> None:
        """`sizes` is what `sync` returned at the checkpoint of `step`, or empty for a new run."""
        self._folder = folder
        folder.tensorboard.mkdir(exist_ok=True)
        folder.metrics.touch()
        _cut_lines(folder.metrics, step, sizes.get(folder.metrics.name, 0))
        for path in folder.event_files():
            if path.name in sizes:
                os.truncate(path, min(path.stat().st_size, sizes[path.name]))
            else:
                path.unlink()
        self._sizes = dict(sizes)
        self._lines, self._times = folder.metrics.open("ab"), folder.timing.open("ab")
        self._times.truncate(min(self._times.tell(), sizes.get(folder.timing.name, 0)))
        self._times.seek(0, os.SEEK_END)
        # A new event file each time: a TensorBoard that is watching only ever reads on, and in the order of the names.
        name = f"events.out.tfevents.{len(sizes):04d}.{time.time_ns()}"
        self._events = (folder.tensorboard / name).open("wb")
        self._event(0, file_version="brain.Event:2")
        self._event(step + 1 if step else 0, session_log=SessionLog(status=SessionLog.START))

    def log(self, step: int, values: Mapping[str, Any]) -> None:
        self._lines.write(json.dumps({"step": step, **values}).encode() + b"\n")
        if "worker" in values:
            values = {f"worker_{values['worker']}/{key}": value for key, value in values.items() if key != "worker"}
        self.scalars(step, values)

    def scalars(self, step: int, values: Mapping[str, float]) -> None:
        """For TensorBoard alone."""
        event = Event(wall_time=time.time(), step=step)
        for tag, value in values.items():
            event.summary.value.add(tag=tag, simple_value=value)
        self._events.write(record(event.SerializeToString()))

    def timing(self, step: int, seconds: float, rate: float) -> None:
        """Apart from `metrics.jsonl`, which is the same for the same run."""
        self._times.write(json.dumps({"step": step, "train_seconds": seconds, SPEED: rate}).encode() + b"\n")
        self.scalars(step, {SPEED: rate})

    def image(self, step: int, tag: str, encoded: bytes, height: int, width: int) -> None:
        """A PNG, or a GIF that plays."""
        image = Summary.Image(height=height, width=width, colorspace=3, encoded_image_string=encoded)
        self._event(step, summary=Summary(value=[Summary.Value(tag=tag, image=image)]))

    def hyperparameters(self, settings: Mapping[str, Any]) -> None:
        """TensorBoard shows the first that it reads, so they have a file that sorts first and is written afresh."""
        plain = {key: value if isinstance(value, bool | int | float) else str(value) for key, value in settings.items()}
        summary = hparams_pb(plain, trial_id="/".join(self._folder.path.resolve().parts[-2:]))
        events = Event(file_version="brain.Event:2"), Event(summary=Summary.FromString(summary.SerializeToString()))
        with (self._folder.tensorboard / "events.out.tfevents.0000.0").open("wb") as file:
            for event in events:
                event.wall_time = time.time()
                file.write(record(event.SerializeToString()))

    def _event(self, step: int, **content: Any) -> None:
        self._events.write(record(Event(wall_time=time.time(), step=step, **content).SerializeToString()))

    def flush(self) -> None:
        for file in (self._lines, self._times, self._events):
            file.flush()

    def sync(self) -> dict[str, int]:
        """Put everything on disk, and return each file's size."""
        self.flush()
        for file in (self._lines, self._times, self._events):
            os.fsync(file.fileno())
            self._sizes[os.path.basename(file.name)] = file.tell()  # noqa: PTH119
        return dict(self._sizes)

    def close(self) -> None:
        for file in (self._lines, self._times, self._events):
            with suppress(OSError):  # on a full disk, the failure that matters has been raised already
                file.close()


def _cut_lines(path: Path, step: int, size: int) -> None:
    """Keep what the checkpoint of `step` had seen, which was `size` bytes before any editor saved the file."""
    content = path.read_bytes()
    kept = content[:size]
    last = _line(kept[kept.rfind(b"\n", 0, -1) + 1 :])
    if not size or (
        len(kept) == size and kept[:1] + kept[-1:] == b"{\n" and b"\r" not in kept and last and last["step"] <= step
    ):
        os.truncate(path, size)
        return
    lines, total = [], 0
    try:
        texts = content.decode("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise RunError(f"{path} is no longer UTF-8 text. Save it as UTF-8, or delete it, and resume again.") from None
    for text in texts:
        if (line := _line(text)) and line["step"] <= step:
            lines.append(json.dumps(line).encode() + b"\n")
            if (total := total + len(lines[-1])) >= size:
                break
    if total < size:
        caution(f"{path} has lost some of its lines up to step {step:,}. The run goes on after those that are left.")
    with replacing(path) as file:
        file.writelines(lines)


def _line(text: str | bytes) -> dict[str, Any] | None:
    try:
        line = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return line if isinstance(line, dict) and isinstance(line.get("step"), int) else None
