"""The part of a run's config that makes it one setting rather than another."""

from collections.abc import Iterator
from typing import Any

from dqn_runner.analysis.text import as_typed
from dqn_runner.config.keys import keys_that, schema_keys, unread_keys
from dqn_runner.config.properties import Is
from dqn_runner.config.schema import BUFFER_OPTIONS
from dqn_runner.errors import printable

GROUPS = ("preset", "agent", "bonus", "buffer", "network", "optimizer", "exploration", "distributed", "env")
"""Config groups, with those that bring others along first."""

_TASK_AND_SEED = ("env.id", "env.kwargs", "env.reset_options", "eval.opponent", "seed")
# What a config means by leaving out a key that came after it. The others belong to options, and come with those.
_ADDED = {
    key: as_typed(schema_keys()[key].get_default(call_default_factory=True))
    for key in (
        *("callbacks", "overlap", "agent.target_clock", "buffer.cut", "buffer.device", "buffer.sampler._target_"),
        *(f"env.{key}" for key in ("train_wrappers", "keep_info", "legacy", "vectorized", "actions", "action_bins")),
        *("env.read_as", "env.float64", "network.normalize", "network.scale_values", "network.text"),
        *("optimizer._target_", "exploration._target_", "exploration.fraction", "exploration.finite_steps"),
        *("agent.augment", "agent.acts_with_target", "network.dueling_streams", "network.noisy_layers"),
        *("network.weight_init", "env.game", "exploration.temperature", "eval.opening", "eval.average"),
        *("exploration.short_steps", "network.motion", "network.output_gain"),
        *(key for key in schema_keys() if key.startswith("data.")),
        *(key for key in schema_keys() if key.startswith(("agent.resets.", "agent.anneal.", "network.convolutions."))),
    )
} | {"bonus": "none"}
_UNSETTLED = {"network.core": "null"}
_CHOICE_KEYS = {f"{group}.name": group for group in GROUPS}


def setting_values(config: dict[str, Any], *, timing: bool) -> dict[str, str]:
    """The keys that can change a result, and the group choices, each with its value as one would type it.

    With `timing`, the result in question is a speed, so the keys that only change speed count too.
    """
    buffer = config.get("buffer")
    options = [option for option in BUFFER_OPTIONS if isinstance(buffer, dict) and buffer.get(option)]
    own = config.get("own_keys")
    ignored = (
        {*keys_that(Is.LABEL), *_TASK_AND_SEED}
        | {*map(str, own if isinstance(own, list) else ())}
        | {f"buffer.{option}" for option in BUFFER_OPTIONS}
    )
    ignored |= {key for key, _ in unread_keys(options)}
    if config.get("env", {}).get("id") == "logs":
        ignored |= {"data.path", "data.reward", "agent.gamma"}
    if not timing:
        ignored |= set(keys_that(Is.SPEED))
        if config.get("stop_at_return") is None:
            ignored.add("eval.every")
    values = {_CHOICE_KEYS.get(key, key): as_typed(value) for key, value in _leaves(config, "", ignored)}
    settled = config["settled"] if isinstance(config.get("settled"), dict) else {}
    asked = {key: _UNSETTLED.get(key, "auto") for key, value in settled.items() if values.get(key) == as_typed(value)}
    values = _ADDED | values | asked  # one `auto` is one setting, whatever it came to on each task
    values["buffer"] = as_typed(options) if len(options) > 1 else next(iter(options), "uniform")
    return values


def _leaves(section: dict[str, Any], prefix: str, ignored: set[str]) -> Iterator[tuple[str, Any]]:
    for name, value in section.items():
        if (key := printable(f"{prefix}{name}")) in ignored:
            continue
        if isinstance(value, dict):
            yield from _leaves(value, f"{key}.", ignored)
        else:
            yield key, value
