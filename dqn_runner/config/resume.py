"""The config of a resumed run: the saved one, plus those typed changes that leave its saved state meaningful."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from dqn_runner.config.compose import added_keys, apply
from dqn_runner.config.effects import AUTO_STEPS, follows_epsilon_keys
from dqn_runner.config.keys import GROUPS, flatten, keys_that, within
from dqn_runner.config.library import Library, option_names
from dqn_runner.config.overrides import Override, is_hydras, is_sweep_setting
from dqn_runner.config.properties import Is
from dqn_runner.config.schema import TRACKERS, Config
from dqn_runner.config.validation import declare_own_keys, validate
from dqn_runner.errors import InputError, as_argument

_AGENTS_KEYS = ("agent.kappa", "agent.alpha", "agent.entropy", "agent.value_weight")  # of any agent that has them


def amend(saved: Config, overrides: Sequence[Override], first_typed: Sequence[str], folder: Path) -> Config:
    """`saved` with `overrides` on top. `first_typed` is what the run in `folder` was started with."""
    library = Library()
    data = saved.to_dict()
    # Saving resolved these links; restore them, or a typed start, end or steps would change nothing.
    if saved.exploration.name == "constant" and saved.exploration.start == saved.exploration.end:
        data["exploration"]["end"] = "${.start}"
    if saved.exploration.name == "piecewise" and follows_epsilon_keys(saved):
        data["exploration"]["points"] = [[0, "${exploration.start}"], ["${exploration.steps}", "${exploration.end}"]]
    if any(each.key == "exploration.steps" and each.text not in first_typed for each in overrides):
        data["exploration"] |= dict.fromkeys(AUTO_STEPS)

    for override in overrides:
        if is_sweep_setting(override.key):
            raise InputError(f"{override.text} applies to sweeps, and {folder} is a single run. Leave it out.")
        worked_out = "${" in override.text or override.key == "exploration.fraction"
        if is_hydras(override.key) or (worked_out and override.text in first_typed):
            continue  # the one is Hydra's to obey, and the other has been worked out
        if override.key == "tracker" and library.is_choice(override):
            chosen_now = library.select([override]).data["tracker"]
            data["tracker"] = {**chosen_now, **data.get("tracker", {}), **{key: key in chosen_now for key in TRACKERS}}
        elif override.key in GROUPS and library.is_choice(override):
            chosen = saved.buffer.options if override.key == "buffer" else [getattr(saved, override.key).name]
            if override.text not in first_typed and set(option_names(override)) - {"uniform"} != set(chosen):
                raise _refusal(override.key, ",".join(chosen) or "uniform", ",".join(option_names(override)), folder)
        elif override.key.partition(".")[0] in Config.model_fields or override.text not in first_typed:
            apply(data, override)
    declare_own_keys(data, added_keys(overrides))
    return validate(data)


def check_changes(saved: Config, config: Config, folder: Path, adjustable: Sequence[str] = ()) -> None:
    """Refuse a config under which the state saved in `folder` would no longer mean the same.

    `adjustable` has the agent's own keys that may change.
    """
    adjustable = [*adjustable, *(key for key in config.own_keys if key not in saved.own_keys)]
    for key, before, after in differences(saved, config):
        if not within(key, *keys_that(Is.RESUMABLE), *_AGENTS_KEYS, *adjustable):
            raise _refusal(key, before, after, folder)


def differences(saved: Config, config: Config) -> Iterator[tuple[str, Any, Any]]:
    """Each key with its two values. An `auto` is no different from what a run has settled it to."""
    before, after = (flatten(each.plain(exclude={"settled"})) for each in (saved, config))
    for key in {**before, **after}:
        then, now = before.get(key), after.get(key)
        pairs = (then, now, config.settled), (now, then, saved.settled)
        if then != now and not any(
            a in ("auto", "v1", None) and (key, b) in settled.items() for a, b, settled in pairs
        ):
            yield key, then, now


def _refusal(key: str, before: object, after: object, folder: Path) -> InputError:
    return InputError(
        f"{key} cannot change on resume (from {before} to {after}): the saved state depends on it. "
        f"Leave it out, or start a new run from these weights with {as_argument('init_from', folder)}."
    )
