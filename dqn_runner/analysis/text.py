"""Values and names as text."""

import re
from collections.abc import Iterable
from typing import Any

from dqn_runner.errors import printable

_BARE = re.compile(r"(?!(?:null|true|false|nan|inf)$)(?:[^\W\d]|/)[\w./:@+-]*", re.IGNORECASE)


def as_typed(value: Any) -> str:
    """A config value in the syntax of an override."""
    match value:
        case None:
            return "null"
        case bool():
            return "true" if value else "false"
        case int() | float():
            return repr(value)
        case list():
            return f"[{','.join(map(as_typed, value))}]"
        case dict():
            items = sorted(f"{printable(str(key))}:{as_typed(item)}" for key, item in value.items())
            return f"{{{','.join(items)}}}"
    text = printable(str(value))
    return text if _BARE.fullmatch(text) else "'" + text.replace("'", "\\'") + "'"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(items: Iterable[object], limit: int = 3) -> str:
    """The first few items, and how many follow."""
    names = [str(item) for item in items]
    return "; ".join(names[:limit]) + (f"; and {len(names) - limit:,} more" if len(names) > limit else "")
