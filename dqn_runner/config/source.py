"""How Hydra reaches the files: a config source of our own, first on its search path.

Hydra's own would ignore `.yml` files, a file with a built-in's name, and a header below a comment or a byte-order mark.
"""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from typing import Any

from hydra import version
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.object_type import ObjectType
from hydra.core.plugins import Plugins
from hydra.plugins.config_source import ConfigResult, ConfigSource
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import OmegaConf

from dqn_runner.config import builtin
from dqn_runner.config.files import SUFFIXES, Files, read_yaml
from dqn_runner.config.keys import OUR_GROUPS

_BUILTIN = "built-in"  # conf/config.yaml, under a name that no file of the user's has
_FILES: ContextVar[Files | None] = ContextVar("files", default=None)


def primary_name(files: Files) -> str:
    return files.primary.stem if files.primary else "config"


@contextmanager
def offered(files: Files) -> Iterator[None]:
    """Inside, a new Hydra finds `files`. A user's own Hydra application, which keeps its state in globals, waits."""
    for plugin in (FileSource, FilesFirst):
        Plugins.instance().register(plugin)
    theirs, base, token = GlobalHydra.instance().hydra, version.VersionBase.instance(), _FILES.set(files)
    their_base, store = base.getbase(), ConfigStore.instance()
    stored = store.repo
    GlobalHydra.instance().clear()
    store.repo = _without_namesakes(stored, files)
    try:
        yield
    finally:
        GlobalHydra.instance().hydra, base.version_base, store.repo = theirs, their_base, stored
        _FILES.reset(token)


def _without_namesakes(stored: dict[str, Any], files: Files, prefix: str = "") -> dict[str, Any]:
    """Hydra takes a stored config for the schema of the file with its name, as its `basic` launcher for ours."""
    return {
        name: _without_namesakes(entry, files, f"{prefix}{name}/") if isinstance(entry, dict) else entry
        for name, entry in stored.items()
        if isinstance(entry, dict) or not _has_config(files, prefix + name)
    }


def _has_config(files: Files, config_path: str) -> bool:
    name = config_path.removesuffix(".yaml")
    return name in (_BUILTIN, primary_name(files)) or files.find(name) is not None


def read(files: Files, config_path: str) -> tuple[dict[Any, Any], str | None, Path | None]:
    """A config's content, its package and its file. The primary one is the user's, laid over the built-in config."""
    is_primary = config_path.removesuffix(".yaml") == primary_name(files)
    path = (
        files.primary
        if is_primary
        else builtin.FOLDER / "config.yaml"
        if config_path == _BUILTIN
        else files.find(config_path)
    )
    content, package = copy.deepcopy(_read(path, path.stat().st_mtime_ns, path.stat().st_size)) if path else ({}, None)
    if config_path != _BUILTIN and "/" not in config_path and isinstance(own := content.get("defaults", []), list):
        entries, overrides = _on_top_of_builtin(own)
        below = [_BUILTIN, "application"] if is_primary else []
        content["defaults"] = [*below, *entries, *["_self_"] * ("_self_" not in entries), *overrides]
    return content, package, path


@lru_cache(maxsize=1024)
def _read(path: Path, *unchanged: int) -> tuple[dict[Any, Any], str | None]:
    return read_yaml(path)


def _on_top_of_builtin(defaults: list[Any]) -> tuple[list[Any], list[Any]]:
    """A top-level file's defaults, given that the built-in config has chosen from each group. Overrides go last."""
    entries, overrides = [], []
    for entry in defaults:
        key, option = next(iter(entry.items())) if isinstance(entry, dict) and len(entry) == 1 else ("", None)
        group = str(key).removeprefix("override ").lstrip("/")
        if group in OUR_GROUPS or str(key).startswith("override "):
            overrides.append({f"override /{group}": option})
        elif entry not in ("config", "/config"):
            entries.append(entry)
    return entries, overrides


class FileSource(ConfigSource):
    def __init__(self, provider: str, path: str) -> None:
        super().__init__(provider, path)
        self._files = _FILES.get() or Files()

    def __deepcopy__(self, memo: Any) -> "FileSource":
        return self  # Hydra copies its sources for each group that it lists

    @staticmethod
    def scheme() -> str:
        return "dqn"

    def available(self) -> bool:
        return True

    def is_group(self, config_path: str) -> bool:
        return self._files.is_group(config_path)

    def is_config(self, config_path: str) -> bool:
        return _has_config(self._files, config_path)

    def load_config(self, config_path: str) -> ConfigResult:
        content, package, _ = read(self._files, config_path.removesuffix(".yaml"))
        return ConfigResult(self.provider, self.full_path(), OmegaConf.create(content), {"package": package})

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        entries = self._files.entries(config_path)
        groups = {path.name for path in entries if path.is_dir() and results_filter != ObjectType.CONFIG}
        options = {path.stem for path in entries if path.suffix in SUFFIXES and results_filter != ObjectType.GROUP}
        return sorted(groups | options)


class FilesFirst(SearchPathPlugin):
    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        if files := _FILES.get():
            search_path.prepend("dqn-runner", f"dqn://{','.join(map(str, files.config_dirs))}")
