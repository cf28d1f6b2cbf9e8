"""`${tuned:DEFAULT}`: a value that a preset or an env may tune, and that whatever the user typed replaces.

Presets and envs keep their values under their own `tuned` key, laid out like the config, so they never overwrite a
group that the user chose. `tuned.when.OPTION` holds values that apply only beside that option (`c51`, `her`,
`rainbow`, ...). `${tuned:DEFAULT,KEY}` looks under KEY in place of its own key: a learning rate tuned as `adam.lr`
does not reach SGD.
"""

import functools
import re
import secrets
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from omegaconf import DictConfig, Node, OmegaConf

from dqn_runner.config.schema import BUFFER_OPTIONS, ConvolutionsConfig

TUNERS = ("preset", "env", "agent", "data")
"""The sections that may have a `tuned` key."""

BASE = "_base_"
"""In the `agent` section of a user's own agent: the built-in option whose `when` entries apply to it too."""

FAMILIES = {"minigrid": r"(^|:)(MiniGrid|BabyAI)-", "screens": r"(^|:)(ALE/|Vizdoom)|NoFrameskip"}
"""Further conditions under `when`, which hold for an `env.id` of this form. An Atari game's RAM is no screen."""

_NAMED = ("preset", "env", "agent", "network", "optimizer", "exploration")
_SIMPLE = re.compile(r"\$\{tuned:[^${}]*?(?:,\s*([A-Za-z_][\w.]*))?\}")
_ABSENT = object()
_NO_CONVOLUTIONS = {"network": {"convolutions": ConvolutionsConfig().plain()}}
"""Overrules every tuning where the encoder has none of ours. What the user sets there is refused."""


def register() -> None:
    OmegaConf.register_new_resolver("tuned", _resolver, replace=True)
    OmegaConf.register_new_resolver("token", lambda: secrets.token_hex(2), replace=True, use_cache=True)


def applied(raw: dict[str, Any]) -> dict[str, Any]:
    """A copy of a config with each `${tuned:…}` looked up, unless that leads to another interpolation."""
    whole = all(isinstance(raw.get(group), dict) for group in (*_NAMED, "buffer"))
    plain = whole and "${" not in str([raw["env"].get("id"), *(raw[group].get("name") for group in _NAMED)])
    layers = list(_layers(raw)) if plain else None

    def walk(value: Any, key: str) -> Any:
        if isinstance(value, dict):
            return {name: walk(item, f"{key}.{name}" if key else str(name)) for name, item in value.items()}
        if isinstance(value, list):
            return [walk(item, key) for item in value]
        if layers is None or not (isinstance(value, str) and (match := _SIMPLE.fullmatch(value))):
            return value
        found = _lookup(layers, match[1] or key, _default(value))
        return value if "${" in repr(found) or found == "???" else walk(found, key)

    return {name: value if name == "hydra" else walk(value, str(name)) for name, value in raw.items()}


@functools.cache
def _default(text: str) -> Any:
    tree: Any = OmegaConf.to_container(OmegaConf.create({"x": text, **{group: {} for group in TUNERS}}), resolve=True)
    return tree["x"]


def _resolver(default: Any, key: str | None = None, *, _node_: Node, _root_: DictConfig) -> Any:
    default = OmegaConf.create(default) if isinstance(default, list) else default  # --resolve takes no plain list
    return _lookup(_layers(_root_), key or _node_._get_full_key(None), default)


def _lookup(layers: Iterable[Any], key: str, default: Any) -> Any:
    for value in layers:
        for part in key.split("."):
            if isinstance(value, str) and "${" in value:
                return value
            value = value[part] if isinstance(value, Mapping) and part in value else _ABSENT
        if value is not _ABSENT:
            return value
    return default


def _layers(root: Any) -> Iterator[Any]:
    """The tunings in force, strongest first. An agent's own tuning beats what an env tuned for plain DQN."""
    preset, env, agent = (root[group].get("tuned") for group in ("preset", "env", "agent"))
    section = root.get("data")
    data = section.get("tuned") if isinstance(section, Mapping) and section.get("path") else None
    layers = *_conditional(preset, root), preset, *_conditional(env, root), agent, *_conditional(data, root), data, env
    network = root.get("network")
    if isinstance(network, Mapping) and (network.get("name") == "mlp" or network.get("_target_")):
        return filter(None, (_NO_CONVOLUTIONS, *layers))
    return filter(None, layers)


def _conditional(tuning: Any, root: Any) -> Iterator[Any]:
    """The `when` entries whose option is chosen; later ones beat earlier ones, and inner ones beat outer ones."""
    if isinstance(tuning, Mapping) and isinstance(when := tuning.get("when"), Mapping):
        chosen = [root["agent"].get(BASE), *(root[group].get("name") for group in _NAMED if group != "env")]
        chosen += [option for option in BUFFER_OPTIONS if root["buffer"].get(option)]
        chosen += [family for family, form in FAMILIES.items() if re.search(form, str(root["env"].get("id")))]
        if isinstance(kwargs := root["env"].get("kwargs"), Mapping) and kwargs.get("obs_type") == "ram":
            chosen = [option for option in chosen if option != "screens"]
        for entry in (when[option] for option in reversed(list(when)) if option in chosen):
            yield from (*_conditional(entry, root), entry)
