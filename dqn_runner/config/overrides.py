"""What the user typed: Hydra's override grammar, made lenient about paths and names."""

import functools
import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override as HydraOverride
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from dqn_runner.config import limits
from dqn_runner.config.keys import keys_that, within
from dqn_runner.config.properties import Is
from dqn_runner.errors import InputError

FOLDER_KEYS = ("run_dir", "resume", "hydra.run.dir", "hydra.sweep.dir", "hydra.sweep.subdir")
TEXT_KEYS = (*keys_that(Is.TEXT), *FOLDER_KEYS, "hydra.sweeper.storage", "hydra.sweeper.study_name")
TEXT_KEYS += tuple(f"hydra.launcher.{key}" for key in ("partition", "qos", "account", "comment", "constraint"))

_TEXT_LISTS = ("tags", "env.log_info", "env.keep_info")
_BARE_ITEM = re.compile(r"""'[^']*'|"[^"]*"|(?<=[\[,])\s*([\w.+-]+)\s*(?=[,\]])""")
_SHAPE = re.compile(r"(?P<prefix>\+{0,2}|~)(?P<key>[\w][\w./@-]*)(=(?P<value>.*))?", re.DOTALL)
_COUNT = re.compile(r"0|[1-9]\d{0,17}")
_STRUCTURED = re.compile(r"""[\[{'"]|\w+\(.*\)$""")


@dataclass(frozen=True)
class Override:
    text: str
    prefix: str
    key: str
    value: Any

    @property
    def removes(self) -> bool:
        return self.prefix == "~"


def parse(texts: Iterable[str]) -> list[Override]:
    """The overrides of one run."""
    return [_parse_one(text) for text in texts]


def split(text: str) -> tuple[str, str, str]:
    """An override's prefix, key and unparsed value."""
    match = _SHAPE.fullmatch(text)
    if match is None or (match["value"] is None and match["prefix"] != "~"):
        raise InputError(
            f"'{text}' is not of the form key=value. Write no spaces around '=', quote a value that has spaces, "
            "and continue a run with resume=FOLDER."
        )
    return match["prefix"], match["key"], match["value"] or ""


def is_sweep_setting(key: str) -> bool:
    """Whether `key` says how a sweep is run, as opposed to what its jobs do."""
    return within(key.replace("/", "."), "hydra.sweep", "hydra.launcher", "hydra.sweeper")


def is_hydras(key: str) -> bool:
    return key.startswith(("hydra.", "hydra/"))


def spelled(override: Override, prefix: str) -> str:
    """In Hydra's own grammar, after `prefix`."""
    if override.removes:
        return f"~{override.key}"
    value = split(override.text)[2]
    if override.value == value and not re.fullmatch(r"[A-Za-z_/][\w./-]*", value):
        value = QuotedString(value, Quote.single).with_quotes()
    return f"{prefix}{override.key}={value}"


def read_value(text: str, value: str) -> HydraOverride | None:
    """`value` as Hydra reads it, or None if it is plain text with characters that Hydra would want quoted."""
    if max(itertools.accumulate((sign in "[{(") - (sign in "]})") for sign in value), default=0) > limits.NESTING:
        raise InputError(f"{text[:40]}... nests more than {limits.NESTING} deep. Flatten it.")
    if split(text)[1] in _TEXT_LISTS:
        value = _BARE_ITEM.sub(lambda item: f"'{item[1]}'" if item[1] else item[0], value)
    try:
        return _parser().parse_override(f"key={value}")
    except HydraException as error:
        if _STRUCTURED.match(value):
            reason = str(error).splitlines()[0]
            raise InputError(
                f"{text} cannot be read ({reason}). Write a list as 'key=[a,b]', a mapping as 'key={{a:1}}' "
                "and text as \"key='some text'\"."
            ) from error
        return None


@functools.lru_cache(maxsize=4096)  # the grammar is slow, and a sweep's jobs share most of their overrides
def _parse_one(text: str) -> Override:
    prefix, key, value = split(text)
    if key in TEXT_KEYS and not re.fullmatch(r"""null|'.*'|".*\"""", value):
        return Override(text, prefix, key, value)
    if _COUNT.fullmatch(value):
        return Override(text, prefix, key, int(value))
    parsed = read_value(text, value)
    if parsed is not None and parsed.is_sweep_override():
        if re.fullmatch(r"\d{1,3}(,000)+", value):
            raise InputError(f"{text} has commas, which separate a sweep's values. Write {text.replace(',', '_')}.")
        as_list = "" if "(" in value else f", or write '{key}=[{value}]' for a list"
        raise InputError(f"{text} gives several values. Add -m to sweep over them{as_list}.")
    return Override(text, prefix, key, value if parsed is None else parsed.value())


@functools.cache
def _parser() -> OverridesParser:
    return OverridesParser.create()
