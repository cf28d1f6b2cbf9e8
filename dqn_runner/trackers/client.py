"""What a follower needs of a tracker."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from pydantic import BaseModel, ValidationError

from dqn_runner.config.schema import Config
from dqn_runner.config.secrets import for_others
from dqn_runner.storage.files import replacing


@dataclass(frozen=True)
class Subject:
    """The run to be tracked."""

    config: Config
    name: str
    group: str | None

    def shown(self, value: Any = None) -> Any:
        """`value`, or else the config, without the secrets that were typed into the config."""
        settings = self.config.to_dict()
        return for_others(settings if value is None else value, settings)


class Sent(BaseModel):
    """`tracker-CLIENT.json`: the tracked run, and how much of the folder it is known to have."""

    format_version: int = 2
    id: str | None = None
    place: list[str | None] = []
    size: int = 0
    checksum: int = 0
    rows: int = 0
    since: int = 0  # when the rows after those were first tried, in milliseconds
    videos: list[str] = []
    complete: bool = False

    @classmethod
    def read(cls, folder: Path, client: str) -> "Sent":
        try:
            return cls.model_validate_json((folder / f"tracker-{client}.json").read_bytes())
        except (OSError, ValidationError):
            return cls()

    def write(self, folder: Path, client: str) -> None:
        with replacing(folder / f"tracker-{client}.json", durable=False) as file:
            file.write(self.model_copy(update={"format_version": 2}).model_dump_json().encode())


class Client(Protocol):
    id: str
    """Of the tracked run. If it is not the one asked for, that was not found, and this one is empty."""
    queues: bool
    """What it is given has only surely arrived once `finish` returns."""

    def __init__(self, subject: Subject, run_id: str | None) -> None: ...

    def log(self, rows: Sequence[tuple[int, dict[str, float]]], sent: Sent) -> None:
        """`sent` is the state before these rows. After a failure they come again with the same, and must not double."""

    def video(self, step: int, path: Path) -> None: ...

    def finish(self, summary: Mapping[str, Any]) -> None: ...
