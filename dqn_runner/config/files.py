"""The YAML files on offer, the user's before the built-in ones, and how one is read."""

import io
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from dqn_runner.config import builtin, limits
from dqn_runner.errors import InputError, did_you_mean

APPLICATION = Path(__file__).with_name("application")
SUFFIXES = (".yaml", ".yml")
_HEADER = re.compile(r"^\s*#\s*@package\b([^#\r\n]*)", re.MULTILINE)


class Files:
    def __init__(self, config_dirs: Sequence[str | os.PathLike[str]] = (), config_name: str | None = None) -> None:
        self.config_dirs = [Path(folder).expanduser().absolute() for folder in config_dirs]
        for folder in self.config_dirs:
            if not folder.is_dir():
                raise InputError(f"--config-dir {folder} is not a folder. Give the folder that holds your YAML files.")
        self.primary = self._find_primary(config_name)
        self.folders = [*self.config_dirs, builtin.FOLDER, APPLICATION]

    def find(self, config_path: str) -> Path | None:
        return next((path for folder in self.folders if (path := _find(folder, config_path))), None)

    def is_group(self, group: str) -> bool:
        return any((folder / group).is_dir() for folder in self.folders)

    def options(self, group: str) -> list[str]:
        return sorted({path.stem for path in self.entries(group) if path.suffix in SUFFIXES})

    def entries(self, group: str) -> list[Path]:
        return [path for folder in self.folders for path in (folder / group).glob("[!._]*")]

    def _find_primary(self, name: str | None) -> Path | None:
        """The user's own top-level file: the one named, or else a `config.yaml` in one of their folders."""
        for folder in self.config_dirs if name is None else [*self.config_dirs, Path()]:
            if path := _find(folder, os.path.expanduser(name or "config")):  # noqa: PTH111
                return path.absolute()
        if name in (None, "config", "config.yaml"):
            return None
        known = [path.stem for folder in self.config_dirs for path in folder.glob("*.y*ml")]
        raise InputError(
            f"--config-name {name}: no such YAML file.{did_you_mean(str(name), known)} "
            "Give its path, or its folder with --config-dir."
        )


def _find(folder: Path, name: str) -> Path | None:
    names = [name] if name.lower().endswith(SUFFIXES) else [name + suffix for suffix in SUFFIXES]
    found = [folder / name for name in names if (folder / name).is_file()]
    if len(found) > 1:
        raise InputError(f"{found[0]} and {found[1]} have the same name. Remove or rename one.")
    return found[0] if found else None


def read_yaml(path: Path) -> tuple[dict[Any, Any], str | None]:
    """The file's mapping, unresolved, and the package that its `# @package` line names, wherever that line is."""
    try:
        content = path.read_bytes()
        is_mapping = limits.check_yaml(content)
        data = OmegaConf.load(io.BytesIO(content)) if is_mapping else None
        header = _HEADER.search(yaml.reader.Reader(content).prefix(len(content)).lstrip("\ufeff"))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except limits.TooLarge as error:
        raise InputError(f"{path} is past a limit: {error}. Keep large data in a file that your env reads.") from error
    except yaml.reader.ReaderError as error:
        raise InputError(f"{path}, at byte {error.position}: this is not UTF-8 text. Save it as UTF-8.") from error
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        advice = "Check the colons and quotes, and indent with spaces, never a tab."
        raise InputError(f"{path}, line {line}: not valid YAML ({error.problem}). {advice}") from error
    except (yaml.YAMLError, OmegaConfBaseException, ValueError) as error:
        raise InputError(f"{path} cannot be read ({str(error).splitlines()[0]}). Correct it.") from error
    if not isinstance(data, DictConfig):
        raise InputError(f"{path} must hold 'key: value' lines, with a space after each colon.")
    if header and len(header[1].split()) != 1:
        raise InputError(f"{path}: '{header[0].strip()}' must name one package, as in '# @package _global_'.")
    mapping: Any = OmegaConf.to_container(data)
    return mapping, header[1].strip() if header else None
