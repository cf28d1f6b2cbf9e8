"""What a key is, said beside its type in the schema. A section's properties hold for all of its keys."""

from enum import Enum, auto
from typing import NamedTuple


class Is(Enum):
    RESUMABLE = auto()  # it may change on resume: any other key fixes the shape or the meaning of what was saved
    LABEL = auto()  # no result depends on it, so it makes no new setting in a report
    SPEED = auto()  # it makes a new setting only in a report on speed
    TRAINING = auto()  # of `env`: it cannot differ in evaluation, or is not read there
    TEXT = auto()  # it is taken as typed, so that it needs no second layer of quotes
    PATH = auto()  # its ~ is expanded


class ReadBy(NamedTuple):
    """It is read only with one of these buffer options."""

    options: tuple[str, ...]
