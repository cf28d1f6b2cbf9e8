"""`--label OVERRIDES=NAME`: the user's own names for settings, and their order."""

import re
from collections.abc import Sequence
from dataclasses import replace

from dqn_runner.analysis.configs import setting_values
from dqn_runner.analysis.settings import Setting
from dqn_runner.analysis.text import listed
from dqn_runner.errors import InputError, printable

_OVERRIDE = re.compile(r"""[+~]*([^\s=]+)=((?:'[^']*'|\[[^\]]*\]|[^\s=])+)""")


def with_labels(settings: Sequence[Setting], labels: Sequence[str]) -> list[Setting]:
    """The labelled settings in the labels' order, and then the others."""
    named: dict[Setting, str] = {}
    for label in labels:
        overrides, name = _read(label)
        found = [] if overrides is None else _meant(overrides, settings)
        if len(found) != 1:
            fault = "fits more than one setting" if found else "fits no setting"
            choices = listed((each.name for each in found or settings), 10)
            raise InputError(printable(f"--label '{label}' {fault}. Write OVERRIDES=NAME, with one of: {choices}."))
        (setting,) = found
        if setting in named or name in named.values():
            raise InputError(printable(f"--label '{label}' repeats an earlier label's setting or name. Keep one."))
        named[setting] = name
    labelled = [replace(setting, label=printable(name)) for setting, name in named.items()]
    return labelled + [setting for setting in settings if setting not in named]


def _read(label: str) -> tuple[dict[str, str] | None, str]:
    """The name starts after the first "=" that ends whole overrides, and may itself hold more."""
    for place in (found.start() for found in re.finditer("=", label)):
        left, name = label[:place].strip(), label[place + 1 :].strip()
        if name and (left in ("", "baseline") or not _OVERRIDE.sub("", left).strip()):
            return dict(_OVERRIDE.findall(left)), name
    return None, ""


def _meant(overrides: dict[str, str], settings: Sequence[Setting]) -> list[Setting]:
    """The one that shows just these overrides, or else all that have these values."""
    wanted = {key: _canonical(value) for key, value in overrides.items()}
    shown = {
        each: {key: _canonical(value) for key, value in _OVERRIDE.findall(" ".join(each.overrides))}
        for each in settings
    }
    if exact := [each for each in settings if shown[each] == wanted]:
        return exact

    def has_them(setting: Setting) -> bool:
        resolved = (setting_values(run.config, timing=True) for run in setting.runs)
        return all(
            shown[setting].get(key, _canonical(values.get(key, ""))) == value
            for values in resolved
            for key, value in wanted.items()
        )

    return [each for each in settings if wanted and has_them(each)]


def _canonical(value: str) -> object:
    """So that 1e-3 is 0.001, and options may come in any order."""
    parts: list[object] = []
    for part in value.strip("[]").split(","):
        try:
            parts.append(float(part))
        except ValueError:
            parts.append(part.strip(" '\"").lower())
    return frozenset(parts) if all(isinstance(part, str) for part in parts) else tuple(parts)
