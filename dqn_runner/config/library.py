"""The YAML files on offer, the user's before the built-in ones, and Hydra's choice among them.

Hydra works out the defaults list. The files reach it through a source of our own, because Hydra's would ignore `.yml`
files, a file with a built-in's name, and a header below a comment or a byte-order mark. Hydra is never initialised,
so composing also works inside a user's own Hydra application.
"""

import contextlib
import copy
import functools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra import version
from hydra._internal.config_repository import CachingConfigRepository, ConfigRepository
from hydra._internal.defaults_list import create_defaults_list
from hydra.core.object_type import ObjectType
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException, MissingConfigException
from hydra.plugins.config_source import ConfigResult, ConfigSource
from omegaconf import OmegaConf

from dqn_runner.config import builtin
from dqn_runner.config.keys import GROUPS, flatten, schema_keys
from dqn_runner.config.merging import merge_into
from dqn_runner.config.overrides import Override
from dqn_runner.config.yaml_file import read_yaml
from dqn_runner.errors import InputError, did_you_mean

HYDRA_OPTIONS = {
    "hydra/launcher": ("basic", "joblib", "ray", "submitit_local", "submitit_slurm"),
    "hydra/sweeper": ("basic", "optuna"),
    "hydra/sweeper/sampler": ("tpe", "random"),
}
"""Each of these options only sets its group's `name`. Their keys are in `dqn_runner.sweeps.settings`."""

_ROOT = "command line"
_SUFFIXES = (".yaml", ".yml")
_read_builtin = functools.cache(read_yaml)


@dataclass(frozen=True)
class Selection:
    """The chosen files, merged but not resolved."""

    data: dict[str, Any]
    origins: dict[str, Path]
    """The user's file that set each key, for error messages."""


class Library:
    def __init__(self, config_dirs: Sequence[str | os.PathLike[str]] = (), config_name: str | None = None) -> None:
        self.config_dirs = [Path(folder).expanduser() for folder in config_dirs]
        for folder in self.config_dirs:
            if not folder.is_dir():
                raise InputError(f"--config-dir {folder} is not a folder. Give the folder that holds your YAML files.")
        self.primary = self._find_primary(config_name)
        self._source = _Source(self.config_dirs, self.primary)
        self._repository = CachingConfigRepository(_Repository(self._source))
        self._selections: dict[tuple[str, ...], Selection] = {}

    def options(self, group: str) -> list[str]:
        return self._source.list(group, ObjectType.CONFIG)

    def is_choice(self, override: Override) -> bool:
        """Whether `override` picks an option of a group, as opposed to setting a key."""
        group = override.key.partition("@")[0]
        if isinstance(override.value, dict) or (group in schema_keys() and group not in GROUPS):
            return False
        return "/" in group or self._source.is_group(group)

    def select(self, choices: Sequence[Override]) -> Selection:
        texts = tuple(self._checked(choice, choices) for choice in choices)
        if texts not in self._selections:
            with _current_hydra_rules():
                self._selections[texts] = self._merge(texts)
        return copy.deepcopy(self._selections[texts])

    def _find_primary(self, name: str | None) -> Path | None:
        """The user's own top-level file: the one named, or else a `config.yaml` in one of their folders."""
        for folder in self.config_dirs if name is None else [*self.config_dirs, Path()]:
            if path := _find(folder, os.path.expanduser(name or "config")):  # noqa: PTH111
                return path
        if name in (None, "config", "config.yaml"):
            return None
        known = [path.stem for folder in self.config_dirs for path in folder.glob("*.y*ml")]
        raise InputError(
            f"--config-name {name}: no such YAML file.{did_you_mean(str(name), known)} "
            "Give its path, or its folder with --config-dir."
        )

    def _checked(self, choice: Override, choices: Sequence[Override]) -> str:
        """`choice` as Hydra should see it."""
        group = choice.key.partition("@")[0]
        if not self._source.is_group(group):
            known = [*GROUPS, *HYDRA_OPTIONS]
            raise InputError(f"{choice.text}: there is no group {group}.{did_you_mean(group, known)} See --help.")
        if choice.removes:
            raise InputError(
                f"{choice.text}: a group cannot be removed. Choose one of {', '.join(self.options(group))}."
            )
        names = option_names(choice)
        if len(names) != 1 and group != "buffer" and group in (*GROUPS, *HYDRA_OPTIONS):
            raise InputError(f"{choice.text}: {group} takes one option. To compare several, use -m {group}=a,b.")
        for name in names:
            if not self._source.is_config(f"{group}/{name}"):
                raise InputError(f"{choice.text}: {self._no_such_option(group, name)}")
        rivals = [other for other in choices if other.key == choice.key and option_names(other) != names]
        if rivals:
            both = ",".join(dict.fromkeys([*names, *option_names(rivals[0])]))
            fix = (
                f"Combine them as 'buffer=[{both}]'" if group == "buffer" else f"Keep one, or sweep: -m {group}={both}"
            )
            raise InputError(f"{choice.text} and {rivals[0].text} both choose the {group}. {fix}.")
        prefix = "" if choice.key in (*GROUPS, *HYDRA_OPTIONS) else "+"
        quoted = ",".join(f"'{name}'" for name in names)
        return f"{prefix}{choice.key}={quoted if len(names) == 1 else f'[{quoted}]'}"

    def _no_such_option(self, group: str, name: str) -> str:
        options = self.options(group)
        hint = did_you_mean(name.lower(), options)
        if group == "env":
            hint += f" For a Gymnasium id, use env=gym env.id={name}."
        return f"{group} has no option '{name}'.{hint} The options are {', '.join(options)}."

    def _merge(self, texts: Sequence[str]) -> Selection:
        try:
            overrides = OverridesParser.create().parse_overrides(list(texts))
            try:
                chosen = create_defaults_list(self._repository, _ROOT, overrides, False, False)
            except HydraException as error:
                # A group of the user's needs Hydra's "+" unless one of their defaults lists already names it.
                listed = [text for text in texts if f"Multiple values for {text[1:].partition('=')[0]}." in str(error)]
                if not listed or not listed[0].startswith("+"):
                    raise
                return self._merge([text[1:] if text == listed[0] else text for text in texts])
        except MissingConfigException as error:
            group, _, name = str(error.missing_cfg_file).rpartition("/")
            problem = (
                self._no_such_option(group, name) if self.options(group) and group else "Add it, or correct the name."
            )
            raise InputError(
                f"A defaults list names {error.missing_cfg_file!r}, which has no file. {problem}"
            ) from error
        except (HydraException, ValueError) as error:
            raise InputError(f"A defaults list is wrong: {' '.join(str(error).split())}") from error
        except RecursionError as error:
            raise InputError(
                "A defaults list includes its own file. To extend a built-in option, give your file another name."
            ) from error

        selection = Selection({}, {})
        for default in chosen.defaults:
            content, _, path = self._source.read(str(default.config_path))
            content.pop("defaults", None)
            for part in reversed(default.package.split(".") if default.package else []):
                content = {part: content}
            merge_into(selection.data, content)
            if path is not None and not path.is_relative_to(builtin.FOLDER):
                selection.origins.update(dict.fromkeys(flatten(content), path))
        return selection


def option_names(choice: Override) -> list[str]:
    values = choice.value if isinstance(choice.value, list) else [choice.value]
    return list(dict.fromkeys("none" if value is None else str(value) for value in values))


@contextlib.contextmanager
def _current_hydra_rules() -> Iterator[None]:
    """Hydra keeps its `version_base` in a global, which a user's own application may have set otherwise."""
    base = version.VersionBase.instance()
    before = base.getbase()
    version.setbase("1.3")
    try:
        yield
    finally:
        base.version_base = before


def _find(folder: Path, name: str) -> Path | None:
    names = [name] if name.lower().endswith(_SUFFIXES) else [name + suffix for suffix in _SUFFIXES]
    found = [folder / name for name in names if (folder / name).is_file()]
    if len(found) > 1:
        raise InputError(f"{found[0]} and {found[1]} have the same name. Remove or rename one.")
    return found[0] if found else None


def _on_top_of_builtin(defaults: list[Any]) -> list[Any]:
    """A top-level file's defaults, given that the built-in config is already there and has chosen from each group."""
    entries, overrides = [], []
    for entry in defaults:
        if isinstance(entry, dict) and len(entry) == 1:
            ((key, option),) = entry.items()
            group = str(key).removeprefix("override ").lstrip("/")
            if group in (*GROUPS, *HYDRA_OPTIONS):
                overrides.append({f"override /{group}": option})
                continue
        if entry not in ("config", "/config"):
            entries.append(entry)
    return entries + overrides


class _Source(ConfigSource):
    def __init__(self, folders: Sequence[Path], primary: Path | None) -> None:
        super().__init__("dqn-runner", f"{self.scheme()}://")
        self._folders = [*folders, builtin.FOLDER]
        self._paths = {"config": builtin.FOLDER / "config.yaml"}
        defaults: list[Any] = [{group: options[0]} for group, options in HYDRA_OPTIONS.items()]
        defaults.append("config")
        if primary is not None:
            self._paths[primary.name] = primary
            defaults.append(primary.name)
        self._virtual: dict[str, dict[str, Any]] = {_ROOT: {"defaults": [*defaults, "_self_"]}}
        for group, options in HYDRA_OPTIONS.items():
            self._virtual.update({f"{group}/{option}": {"name": option} for option in options})
        self._files: dict[Path, tuple[dict[Any, Any], str | None]] = {}

    @staticmethod
    def scheme() -> str:
        return "dqn"

    def available(self) -> bool:
        return True

    def is_group(self, config_path: str) -> bool:
        return config_path in HYDRA_OPTIONS or any((folder / config_path).is_dir() for folder in self._folders)

    def is_config(self, config_path: str) -> bool:
        return config_path in self._virtual or self._locate(config_path) is not None

    def load_config(self, config_path: str) -> ConfigResult:
        content, package, _ = self.read(config_path)
        defaults = OmegaConf.create({"defaults": content.get("defaults") or []})
        return ConfigResult(provider=self.provider, path=self.path, config=defaults, header={"package": package})

    def read(self, config_path: str) -> tuple[dict[Any, Any], str | None, Path | None]:
        """A config's content, its package and its file."""
        path = self._locate(config_path)
        if path is None:
            return copy.deepcopy(self._virtual[config_path]), None, None
        if path not in self._files:
            self._files[path] = _read_builtin(path) if path.is_relative_to(builtin.FOLDER) else read_yaml(path)
        content, package = copy.deepcopy(self._files[path])
        if "/" not in config_path and config_path != "config" and isinstance(content.get("defaults"), list):
            content["defaults"] = _on_top_of_builtin(content["defaults"])
        return content, package, path

    def _locate(self, config_path: str) -> Path | None:
        found = (path for folder in self._folders if (path := _find(folder, config_path)))
        return self._paths.get(config_path) or next(found, None)

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        files = (path for folder in self._folders for path in (folder / config_path).glob("*"))
        return sorted(
            {path.stem for path in files if path.suffix in _SUFFIXES}.union(HYDRA_OPTIONS.get(config_path, ()))
        )


class _Repository(ConfigRepository):
    def __init__(self, source: ConfigSource) -> None:
        self.sources = [source]
