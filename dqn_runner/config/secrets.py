"""Secrets stay out of what a run writes.

An argument of a user's env or class that reads one from the environment is kept as typed, and read where it is used.
"""

import os
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from dqn_runner.errors import InputError

MASK = "***"
_WORDS = "token|secret|passw(?:or)?d|passphrase|credentials?|authorization|cookie|(?:api|access|private)[_-]?key"
_NAME = re.compile(rf"(?:{_WORDS})(?![a-z])|(?:^|[_-])(?:key|auth|pass|pat|dsn)$|[_-]pwd$", re.I)
_IN_ADDRESS = re.compile(rf"(://[^/:@\s]*:)(?!\$\{{)\S+(?=@)|([?&;]\w*(?:{_WORDS}|key|pwd)=)(?!\$\{{)[^&;\s'\"]+", re.I)
_INTERPOLATION = re.compile(r"(\\*)(\$\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\})")
_VARIABLE = re.compile(r"\$\{\s*oc\.env:\s*['\"]?(\w+)")
_HELD = "\ue000"  # around the hex of an interpolation, which so passes through those that quote it

T = TypeVar("T")


class Secret(str):
    """Text whose interpolations are still to be worked out."""

    __slots__ = ()


def map_texts(value: Any, change: Callable[[str, str], Any], key: str = "") -> Any:
    """A copy in which each text is `change(its dotted key, text)`."""
    if isinstance(value, dict):
        return {name: map_texts(item, change, f"{key}.{name}" if key else str(name)) for name, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map_texts(item, change, f"{key}.{index}") for index, item in enumerate(value))
    return change(key, value) if isinstance(value, str) else value


def held_back(raw: dict[str, Any], is_argument: Callable[[str], bool]) -> dict[str, Any]:
    """Ready to be resolved, and then `released`. In a saved config, any variable that is left is a secret."""

    def hold(key: str, text: str) -> str:
        def held(found: re.Match[str]) -> str:
            names = _VARIABLE.findall(found[2])
            secret = "format_version" in raw or any(map(_is_named_so, [key, *names]))
            values = _INTERPOLATION.sub("x", text), *(os.environ.get(name, "") for name in names)
            if len(found[1]) % 2 or not (names and (secret or any(map(_IN_ADDRESS.search, values)))):
                return found[0]
            return f"{found[1][::2]}{_HELD}{found[2].encode().hex()}{_HELD}"

        return _INTERPOLATION.sub(held, text) if "oc.env" in text and is_argument(key) else text

    return {**map_texts({**raw, "hydra": None}, hold), "hydra": raw.get("hydra")}


def released(data: dict[str, Any]) -> dict[str, Any]:
    def release(_: str, text: str) -> str:
        typed, count = re.subn(
            rf"(\\*){_HELD}([0-9a-f]+){_HELD}",
            lambda found: found[1] * 2 + bytes.fromhex(found[2]).decode(),
            escaped(text),
        )
        return Secret(typed) if count else text

    return map_texts(data, release)


def escaped(text: str) -> str:
    """As a config must spell it, for it to come back the same."""
    return str(text) if isinstance(text, Secret) else re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def revealed(arguments: T) -> T:
    def reveal(key: str, text: str) -> Any:
        try:
            return OmegaConf.create([str(text)])[0] if isinstance(text, Secret) else text
        except OmegaConfBaseException:
            names = " and ".join(_VARIABLE.findall(text))
            raise InputError(f"{key} is {text}, a secret that is never saved. Set the variable {names}.") from None

    return map_texts(arguments, reveal)


def without_passwords(value: T) -> T:
    """With those in addresses masked."""
    return map_texts(value, lambda _, text: _IN_ADDRESS.sub(rf"\1\2{MASK}", text))


def for_others(value: T, config: Mapping[str, Any]) -> T:
    """As a tracker or TensorBoard may see it: without the secrets that were typed into `config` in full."""
    texts: dict[str, str] = {}
    map_texts(config, texts.setdefault)
    typed = {text for key, text in texts.items() if text and _is_named_so(key) and not _VARIABLE.search(text)}
    pattern = re.compile("|".join(rf"(?<!\w){re.escape(text)}(?!\w)" for text in sorted(typed, reverse=True)) or "(?!)")
    return without_passwords(map_texts(value, lambda _, text: pattern.sub(MASK, text)))


def _is_named_so(key: str) -> bool:
    return any(map(_NAME.search, key.split(".")))
