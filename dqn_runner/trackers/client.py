"""What a follower needs of a tracker."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from dqn_runner.config.schema import Config


@dataclass(frozen=True)
class Subject:
    """The run to be tracked."""

    config: Config
    folder: Path
    name: str
    group: str | None


class Client(Protocol):
    id: str
    """Of the tracked run. If it is not the one asked for, that was not found, and this one is empty."""

    def __init__(self, subject: Subject, run_id: str | None) -> None: ...

    def log(self, rows: Sequence[tuple[int, dict[str, float]]]) -> None: ...

    def video(self, step: int, path: Path) -> None: ...

    def finish(self, summary: Mapping[str, Any]) -> None: ...
