"""`hydra.main`, for one command."""

import io
import logging
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr
from pathlib import Path
from typing import Any

import hydra
from hydra.conf import HydraConf
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import env_override
from omegaconf import DictConfig, OmegaConf, open_dict

from dqn_runner import api
from dqn_runner.config import source
from dqn_runner.config.library import Library, Selection, explaining
from dqn_runner.config.overrides import parse
from dqn_runner.errors import InputError, RunnerError
from dqn_runner.run.configure import given_config
from dqn_runner.storage.folder import RunFolder
from dqn_runner.storage.manifest import Manifest, is_sweep
from dqn_runner.system.targets import allow_local_imports


def run_hydra(library: Library, arguments: Sequence[str], task: Callable[[DictConfig], Any] = print) -> int:
    """Hydra takes its arguments from `sys.argv`, sets logging up for good, and hides errors unless told not to."""
    typed, root = sys.argv, logging.getLogger()
    handlers, level = list(root.handlers), root.level
    failures: list[Exception] = []
    undo = ExitStack()

    def with_own_argv(config: DictConfig) -> Any:
        sys.argv = typed  # the summary records the command
        try:
            return task(config)
        except Exception as error:  # Hydra's callbacks should see it, but it is no refusal of Hydra's
            failures.append(error)
            if isinstance(error, RunnerError):  # our message is enough, without Hydra's list of the overrides
                undo.enter_context(redirect_stderr(io.StringIO()))
            raise

    allow_local_imports()  # for `hydra.callbacks`
    sys.argv = [*typed[:1], *arguments]
    try:
        with undo, source.offered(library.files), env_override({"HYDRA_FULL_ERROR": "1"}), explaining(library):
            hydra.main(None, source.primary_name(library.files), version_base="1.3")(with_own_argv)()
    except SystemExit as stop:  # after --help
        return int(stop.code or 0)
    except Exception as error:
        if failures:
            raise failures[0] from failures[0].__cause__
        if isinstance(error, OSError) and error.filename:
            raise InputError(f"Cannot write to {error.filename} ({error.strerror}). Choose another folder.") from error
        raise
    finally:
        sys.argv = typed
        for handler in set(root.handlers) - set(handlers):
            handler.close()
        root.handlers[:] = handlers
        root.setLevel(level)
    return 0


@contextmanager
def known_early(selection: Selection) -> Iterator[None]:
    """Hydra builds its callbacks, launcher and sweeper before a job begins, when it has no `${hydra:…}` yet."""
    config, earlier = OmegaConf.create(selection.data), HydraConfig.instance().cfg
    with open_dict(schema := OmegaConf.structured(HydraConf)):
        config.hydra = OmegaConf.merge(schema, config.hydra)
    HydraConfig.instance().set_config(config)
    try:
        yield
    finally:
        HydraConfig.instance().cfg = earlier


def task_in_a_sweep(composed: DictConfig) -> Any:
    """What another author's launcher calls, in any process. Returns the objective."""
    from dqn_runner.sweeps.task import Task

    hydra = HydraConfig.get()
    folder, sweep = Path(hydra.runtime.output_dir), Path(hydra.runtime.cwd, hydra.sweep.dir)
    sys.path.append(hydra.runtime.cwd)
    if is_sweep(sweep):
        manifest = Manifest.read(sweep)
        task = Task.of(manifest, [job.folder for job in manifest.jobs].index(hydra.sweep.subdir), sweep)
        return task.train(config := task.placed_config()).get(config.objective)
    config = given_config(composed).model_copy(update={"run_dir": str(folder)})
    return api.start(config, parse(hydra.overrides.task), quiet=True).get(config.objective)


@contextmanager
def tidy_on_refusal(folder: Path, selection: Selection) -> Iterator[None]:
    """Hydra makes the folder before the env is built. If the run is then refused, what Hydra made goes again."""
    new_parents = [path for path in folder.absolute().parents if not path.exists()]
    is_new, saved = not folder.exists(), selection.data["hydra"]["output_subdir"]
    names = ["multirun.yaml", f"{selection.data['hydra']['job']['name']}.log", *([saved] if saved else [])]
    hydras = [folder / name for name in names if not (folder / name).exists()]
    try:
        yield
    except (InputError, KeyboardInterrupt):
        if folder.is_dir() and not (RunFolder(folder).exists() or is_sweep(folder)):
            for path in hydras:
                shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
            for path in [folder] * is_new + new_parents:
                if not any(path.iterdir()):
                    path.rmdir()
        raise
