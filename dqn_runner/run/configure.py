"""From what was typed to the config of one run, new or resumed.

PyTorch takes seconds to import, so the agent's class is loaded only once all else has been found sound, and only if
the answer depends on it.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from dqn_runner.config import builtin, checks
from dqn_runner.config.compose import check_typed_keys, naming_files, select, typed_keys
from dqn_runner.config.effects import idle_warnings
from dqn_runner.config.keys import GROUPS
from dqn_runner.config.library import Library, Selection
from dqn_runner.config.overrides import Override, is_sweep_setting, parse
from dqn_runner.config.resolving import interpolations, resolve_key
from dqn_runner.config.resume import amend, check_changes
from dqn_runner.config.schema import AgentConfig, Config
from dqn_runner.config.secrets import revealed
from dqn_runner.config.validation import as_dict, declare_own_keys, validate
from dqn_runner.envs.family import is_atari
from dqn_runner.errors import InputError, as_argument
from dqn_runner.storage.finding import latest
from dqn_runner.storage.folder import find_run, fresh_folder
from dqn_runner.storage.manifest import is_sweep


def compose(
    overrides: Sequence[str], config_dirs: Sequence[str | os.PathLike[str]] = (), config_name: str | None = None
) -> Config:
    """The config that `dqn-run` builds for these overrides, with the user's own YAML in `config_dirs`."""
    return new_config(Library(config_dirs, config_name), parse(overrides))


def configure(library: Library, overrides: Sequence[Override]) -> Config:
    """The config of a new run, or of a resumed one if `resume` was typed."""
    resume = resume_path(overrides)
    if resume is None:
        return checked_against_saved(new_config(library, overrides))
    if is_sweep(resume):
        raise InputError(
            f"{resume} is a sweep, and train runs one job. Give a job, or use dqn-run {as_argument('resume', resume)}"
        )
    folder, _ = find_run(resume)
    config = resumed_config(folder.read_config(), overrides, folder.read_summary().get("overrides", ()), folder.path)
    _check_run_dir(config, folder.path)
    return config


def new_config(library: Library, overrides: Sequence[Override]) -> Config:
    return config_of(library, single_run(library, overrides), overrides)


def single_run(library: Library, overrides: Sequence[Override], needs_folder: bool = False) -> Selection:
    """With its folder settled, if Hydra or an interpolation needs to know that before the run starts."""
    for override in overrides:
        if is_sweep_setting(override.key):
            raise InputError(f"{override.text} only applies to a sweep. Add -m, or leave it out.")
    selection = select(library, overrides)
    data, hydra = selection.data, selection.data["hydra"]
    hydra["mode"] = "RUN"
    if data.get("run_dir") is None and hydra["run"]["dir"] != ".":
        data["run_dir"] = hydra["run"]["dir"]
    elif hydra["run"]["dir"] not in (".", data.get("run_dir")) and {"run_dir", "hydra.run.dir"} <= {
        each.key for each in overrides
    }:
        raise InputError("run_dir and hydra.run.dir both name the run's folder. Keep one.")
    wanted = needs_folder or any("hydra.run" in text for text in interpolations({**data, "hydra": None}))
    if wanted and all(isinstance(data.get(group), dict) for group in GROUPS):
        with naming_files(selection, overrides):
            if data.get("run_dir") is None:
                data["run_dir"] = str(fresh_folder(*(resolve_key(data, key) for key in ("name", "env.name", "env.id"))))
            hydra["run"]["dir"] = folder = str(resolve_key(data, "run_dir"))
        hydra["runtime"]["output_dir"] = os.path.abspath(os.path.expanduser(folder))  # noqa: PTH100, PTH111
    return selection


def config_of(library: Library, selection: Selection, overrides: Sequence[Override]) -> Config:
    data, own_options = selection.data, [*library.options("preset"), *library.options("agent")]
    with naming_files(selection, overrides):
        if "format_version" not in data:  # a saved config is complete as it is
            _derive_agent(data)
        config = validate(data, own_options)
        check_typed_keys(config, overrides, is_atari)
        if config.init_from and not config.resume and Path(config.init_from).exists():
            from dqn_runner.run.defaults import keep_network

            chosen = [*(override.key for override in overrides), *selection.origins]
            keep_network(data, config, find_run(config.init_from)[0].read_config(), chosen)
            config = validate(data, own_options)
        return with_typed_agent(config)


def given_config(config: Mapping[Any, Any]) -> Config:
    """From one that was composed with Hydra, or read from a run's `config.yaml`."""
    data = as_dict(config)
    composed = isinstance(config, DictConfig) and "format_version" not in data  # Hydra asked for a + on each new key
    declare_own_keys(data, list(data) if composed else ())
    if "format_version" not in data:
        _derive_agent(data)
    return with_typed_agent(validate(data))


def _derive_agent(data: dict[str, Any]) -> None:
    if isinstance(agent := data.get("agent"), dict) and isinstance(target := agent.get("_target_"), str):
        from dqn_runner.run.defaults import derive_from_parent

        derive_from_parent(agent, resolve_key(data, "agent._target_") if "${" in target else target)


def resumed_config(saved: Config, overrides: Sequence[Override], first_typed: Sequence[str], folder: Path) -> Config:
    """`saved` with `overrides` on top. `first_typed` is what the run in `folder` was started with."""
    config = amend(saved, overrides, first_typed, folder)
    check_typed_keys(config, overrides, is_atari)
    return checked_changes(saved, config, folder)


def checked_against_saved(config: Config) -> Config:
    """A whole config that names a run to resume must agree with that run's own."""
    if config.resume is None:
        return config
    folder, _ = find_run(config.resume)
    _check_run_dir(config, folder.path)
    return checked_changes(folder.read_config(), config, folder.path)


def resume_path(overrides: Sequence[Override]) -> Path | None:
    value = {override.key: override.value for override in overrides}.get("resume")
    if value == "":
        raise InputError("resume= has no value. Give a run folder, one of its checkpoints, or a sweep folder.")
    return None if value is None else Path(value).expanduser()


def with_latest(overrides: Sequence[Override]) -> list[Override]:
    """With `resume=latest` spelt out, unless a folder has that name."""
    if resume_path(overrides) != Path("latest") or Path("latest").exists():
        return list(overrides)
    return [*(each for each in overrides if each.key != "resume"), *parse([f"resume={latest(Path('outputs'))}"])]


def with_typed_agent(config: Config) -> Config:
    """With the agent's own keys checked by its class, and in their types."""
    if _is_plain(config.agent):
        return config

    from dqn_runner.learning.methods import make_agent

    agent = make_agent(config.agent)
    agent.check_config(config)
    typed = agent.config.plain(
        include={key for key, value in config.agent.arguments.items() if revealed(value) == value}
    )
    return config.model_copy(update={"agent": config.agent.model_copy(update=typed)})


def check(config: Config) -> list[str]:
    """Refuse what cannot work, with the reason. Returns warnings about what can, but is unlikely to be meant."""
    from dqn_runner.learning.checks import check_agent
    from dqn_runner.learning.methods import make_agent

    return check_agent(config, make_agent(config.agent)) + checks.check(config)


def typing_warnings(config: Config, overrides: Sequence[Override]) -> list[str]:
    """About typed keys that this config never reads, and arguments that get a value which nobody typed for them."""
    keys = typed_keys(overrides)
    if _is_plain(config.agent) and not (config.optimizer.target or config.exploration.target):
        return idle_warnings(config, keys, [(("eval.deterministic",), "without agent=a2c")])

    from dqn_runner.learning.checks import idle_rules
    from dqn_runner.learning.methods import make_agent

    return [*idle_warnings(config, keys, idle_rules(config, make_agent(config.agent))), *_namesakes(config, keys)]


def _namesakes(config: Config, typed: Sequence[str]) -> Iterator[str]:
    from dqn_runner.learning.methods import agent_class, constructor_arguments

    values = config.agent.model_dump(exclude={"name", "target"})
    for name, argument in constructor_arguments(agent_class(config.agent))[0].items():
        key = f"agent.{name}"
        shared = name in AgentConfig.model_fields or config.agent.name in builtin.owners(key)
        untyped = name in values and key not in typed and not config.resume
        if shared and untyped and argument.default not in (argument.empty, values[name]):
            yield (
                f"{config.agent.target} gets {name}={values[name]} from {key}, in place of its default "
                f"{argument.default}. If the two are different things, rename the argument."
            )


def _is_plain(agent: AgentConfig) -> bool:
    return agent.target is None and agent.name == "dqn" and isinstance(agent.arguments.get("squash", False), bool)


def checked_changes(saved: Config, config: Config, folder: Path) -> Config:
    """`config`, if the state that `folder` saved under `saved` can go on under it."""
    identity = ("name", "target")
    if config.agent.arguments == saved.agent.arguments or any(
        getattr(config.agent, key) != getattr(saved.agent, key) for key in identity
    ):
        check_changes(saved, config, folder)
        return config

    from dqn_runner.learning.methods import make_agent

    agents = [make_agent(each.agent) for each in (saved, config)]  # spelling out a default is no change
    shared = set(AgentConfig.model_fields)
    before, after = (
        each.model_copy(update={"agent": each.agent.model_copy(update=agent.config.plain(exclude=shared))})
        for each, agent in zip((saved, config), agents, strict=True)
    )
    check_changes(before, after, folder, [f"agent.{key}" for key in agents[1].adjustable_keys])
    return config


def _check_run_dir(config: Config, folder: Path) -> None:
    if config.run_dir is not None and Path(config.run_dir).resolve() != folder.resolve():
        raise InputError(
            f"run_dir={config.run_dir} is not the folder being resumed, {folder}. Leave run_dir out, "
            f"copy the folder first, or start a new run from its weights with {as_argument('init_from', folder)}"
        )
