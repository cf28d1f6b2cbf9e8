"""The driver's current folder and the user's modules in it, for processes that may not share its disk."""

import importlib.util
import os
import pickle
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import cloudpickle

from dqn_runner.envs import given
from dqn_runner.system.targets import allow_local_imports

LARGEST_FILE = 10 << 20


@dataclass(frozen=True)
class Workspace:
    folder: Path
    home: str | None  # a private Ray's processes start with another
    files: dict[Path, bytes]
    env_function: bytes = pickle.dumps(None)  # the one given to `train`, which may need those files

    @classmethod
    def here(cls, same_machine: bool) -> "Workspace":
        """Call it once the env and the network are built, so that the packages that they need are known."""
        folder, function = Path.cwd(), cloudpickle.dumps(given.offered())
        if same_machine:
            return cls(folder, str(Path.home()), {}, function)
        files = {path.relative_to(folder): path.read_bytes() for path in _module_files(folder)}
        return cls(folder, None, files, function)

    def enter(self, cleanup: ExitStack) -> None:
        if self.home is not None:
            os.environ["HOME"] = self.home
        if self.folder.is_dir():
            os.chdir(self.folder)
        if self.files:
            copy = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="dqn-modules-")))
            for name, content in self.files.items():
                (copy / name).parent.mkdir(parents=True, exist_ok=True)
                (copy / name).write_bytes(content)
            sys.path.insert(0, str(copy))  # ahead of any older copy on this machine
        allow_local_imports()
        cleanup.enter_context(given.offering(cloudpickle.loads(self.env_function)))


def _module_files(folder: Path) -> Iterator[Path]:
    """The folder's modules, and those of its packages that are in use. None that an installed one would hide."""
    allow_local_imports()
    for entry in folder.iterdir():
        name = entry.name.removesuffix(".py")
        if not name.isidentifier() or name in ("dqn_runner", "__main__"):
            continue
        if entry.is_dir():
            places = getattr(sys.modules.get(name), "__path__", ())
            files = entry.rglob("*") if any(Path(place).resolve() == entry.resolve() for place in places) else ()
            for path in files:
                if path.is_file() and path.suffix != ".pyc" and path.stat().st_size <= LARGEST_FILE:
                    yield path
        elif entry.suffix == ".py":
            spec = importlib.util.find_spec(name)
            if spec and spec.origin and Path(spec.origin).resolve() == entry.resolve():
                yield entry
