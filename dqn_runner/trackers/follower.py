"""The process that copies a run's folder to one tracker as it grows, until its standard input closes.

    python -m dqn_runner.trackers.follower CLIENT FOLDER BYTES

BYTES is the size of `metrics.jsonl` when the run started or resumed. The first failure is one line on standard
output. It tries again from where it was, the last time once the run has ended.
"""

import importlib
import json
import os
import re
import signal
import sys
import threading
import time
import zlib
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from dqn_runner.errors import brief
from dqn_runner.storage.folder import RunFolder
from dqn_runner.system.signals import STOP_SIGNALS
from dqn_runner.system.streams import silence
from dqn_runner.trackers.client import Client, Sent, Subject

SECONDS = 2.0  # between looks at the folder
_LONGEST_PAUSE = 60.0  # between tries, while the tracker is away


class Follower:
    def __init__(self, name: str, folder: RunFolder, resumed_at: int) -> None:
        self._folder, self._name, self._resumed_at = folder, name, resumed_at
        config, sweep = folder.read_config(), _sweep_of(folder.path)
        tracker = config.tracker
        place, sent = [tracker.project, tracker.uri], Sent.read(folder.path, name)
        if name == "wandb":
            place = [tracker.project or os.getenv("WANDB_PROJECT"), tracker.entity or os.getenv("WANDB_ENTITY")]
        label = folder.path.relative_to(sweep.parent).as_posix() if sweep else folder.path.name
        subject = Subject(config, config.name or label, tracker.group or (sweep.name if sweep else None))
        make = importlib.import_module(f"dqn_runner.trackers.{name}_client").Tracker
        self._client: Client = make(subject, sent.id if sent.place == place else None)
        self._sent = sent if self._client.id == sent.id else Sent(id=self._client.id, place=place)
        self._verified, self._sent.complete, self._subject = False, False, subject
        self._sent.write(folder.path, name)

    def follow(self, ended: threading.Event) -> None:
        while not ended.wait(SECONDS):
            self._send(last=False)
        summary = self._folder.read_summary()
        if summary.get("status", "running") == "running":  # it was killed, and a resume may be cutting the log back
            summary["status"] = "killed"
        else:
            self._send(last=True)
        self._client.finish(self._subject.shown(summary))
        self._sent.complete = summary["status"] != "killed"
        self._sent.write(self._folder.path, self._name)

    def _send(self, last: bool) -> None:
        sent = self._sent
        if self._verified or self._verify(last):
            with self._folder.metrics.open("rb") as file:
                file.seek(sent.size)
                while lines := [line for line in file.readlines(1 << 18) if line.endswith(b"\n")]:
                    sent.since = sent.since or int(time.time() * 1000) - len(lines)
                    self._keep()
                    self._client.log([_row(line) for line in lines], sent)
                    sent.size, sent.rows = sent.size + sum(map(len, lines)), sent.rows + len(lines)
                    sent.checksum, sent.since = zlib.crc32(b"".join(lines), sent.checksum), 0
                    self._keep()
                    file.seek(sent.size)
        for clip in sorted(self._folder.clips(), key=lambda clip: (clip.stem == "final", clip)):
            if clip.stem == "final" and not last:  # an extended run has its earlier one until then
                continue
            step = self._folder.read_summary()["steps"] if clip.stem == "final" else int(clip.stem[-10:])
            if (name := f"{clip.stem} {step}") not in sent.videos:
                self._client.video(step, clip)
                sent.videos.append(name)
                self._keep()

    def _verify(self, last: bool) -> bool:
        """A resume repeats the lines after its checkpoint. They are sent again only if they have come out otherwise."""
        sent = self._sent
        if self._folder.metrics.stat().st_size < sent.size and not last:
            return False
        content = self._folder.metrics.read_bytes()
        if zlib.crc32(content[: sent.size]) != sent.checksum:
            sent.size = content.rfind(b"\n", 0, min(sent.size, self._resumed_at)) + 1
            sent.checksum = zlib.crc32(content[: sent.size])
        self._verified = True
        return True

    def _keep(self) -> None:
        if not self._client.queues:
            self._sent.write(self._folder.path, self._name)


def _row(line: bytes) -> tuple[int, dict[str, float]]:
    values = json.loads(line)
    step, worker = values.pop("step"), values.pop("worker", None)
    shared = worker is None or "episode_return" in values
    return step, {key if shared else f"worker_{worker}/{key}": value for key, value in values.items()}


def _sweep_of(folder: Path) -> Path | None:
    marks = ("sweep.json", "multirun.yaml")
    return next((parent for parent in folder.parents if any((parent / mark).is_file() for mark in marks)), None)


def without_secrets(message: str) -> str:
    """It goes into `run.log`, and a client's error may quote an address or a key."""
    for name, value in os.environ.items():
        if re.search("KEY|TOKEN|PASSWORD|SECRET", name) and len(value) > 3:
            message = message.replace(value, "***")
    return re.sub(r"://\S*@|\?\S+", lambda found: "://***@" if found[0].endswith("@") else "", message)


def main(name: str, folder: str, resumed_at: str) -> int:
    for number in STOP_SIGNALS:  # schedulers signal every process, and the run has yet to save
        signal.signal(number, signal.SIG_IGN)
    report, lifeline = os.fdopen(os.dup(1), "w", errors="replace"), os.dup(0)
    silence(1)
    ended = threading.Event()
    threading.Thread(target=lambda: (os.read(lifeline, 1), ended.set()), daemon=True).start()  # type: ignore[func-returns-value]
    pause = SECONDS
    while True:
        last = ended.is_set()
        try:
            with FileLock(Path(folder, f".{name}.lock"), timeout=60):  # a killed run's follower may still be closing
                Follower(name, RunFolder(folder), int(resumed_at)).follow(ended)
            return 0
        except Exception as error:
            if pause == SECONDS:
                with suppress(OSError):  # the run may have been killed
                    print(without_secrets(brief(error))[:300], file=report, flush=True)
            if last:
                return 1
            ended.wait(pause := min(2 * pause, _LONGEST_PAUSE))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
