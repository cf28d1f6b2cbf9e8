"""One command as a Hydra application."""

import io
import logging
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from pathlib import Path
from typing import Any

import hydra
from hydra.conf import HydraConf
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import env_override, setup_globals
from omegaconf import DictConfig, OmegaConf, open_dict, read_write

from dqn_runner import api
from dqn_runner.config import source
from dqn_runner.config.library import Library, Selection, explaining
from dqn_runner.config.overrides import parse
from dqn_runner.config.schema import Config
from dqn_runner.config.secrets import escaped
from dqn_runner.errors import InputError
from dqn_runner.run.configure import given_config
from dqn_runner.storage.folder import RunFolder
from dqn_runner.storage.manifest import Manifest, is_sweep
from dqn_runner.sweeps.hydra_job import HydraCallbacks, run_hydra_job
from dqn_runner.system.targets import allow_local_imports


def run_hydra(library: Library, arguments: Sequence[str], task: Callable[[DictConfig], Any] = print) -> int:
    """For its help, and to start a sweep's plugins. It reads `sys.argv`, and hides errors unless told not to."""
    typed = sys.argv

    def with_own_argv(config: DictConfig) -> Any:
        sys.argv = typed  # the summary records the command
        return task(config)

    sys.argv = [*typed[:1], *arguments]
    try:
        with _as_hydra(), source.offered(library.files), env_override({"HYDRA_FULL_ERROR": "1"}), explaining(library):
            hydra.main(None, source.primary_name(library.files), version_base="1.3")(with_own_argv)()
    except SystemExit as stop:  # after --help
        return int(stop.code or 0)
    finally:
        sys.argv = typed
    return 0


def run_as_job(library: Library, selection: Selection, config: Config, folder: Path, task: Callable[[], Any]) -> None:
    """As Hydra runs a job, with its callbacks, logging and working directory, on the config that has been composed."""
    with _as_hydra(), known_early({**config.to_dict(), "hydra": selection.data["hydra"]}) as whole:
        with explaining(library):
            with read_write(whole.hydra):
                whole.hydra.run.dir, whole.hydra.mode = escaped(str(folder)), "RUN"
            callbacks, name = HydraCallbacks(whole), source.primary_name(library.files)
            callbacks.on_run_start(config=whole, config_name=name)
            result = run_hydra_job(lambda _: task(), whole, callbacks, "hydra.run.dir", None)
            callbacks.on_run_end(config=whole, config_name=name, job_return=result)
        with redirect_stderr(io.StringIO()):  # our message is enough, without Hydra's list of the overrides
            result.return_value  # noqa: B018 (raises its error)


@contextmanager
def _as_hydra() -> Iterator[None]:
    """Hydra sets logging up for good, and makes folders."""
    root = logging.getLogger()
    handlers, level = list(root.handlers), root.level
    allow_local_imports()  # for `hydra.callbacks`
    try:
        yield
    except OSError as error:
        if not error.filename:
            raise
        raise InputError(f"Cannot write to {error.filename} ({error.strerror}). Choose another folder.") from error
    finally:
        for handler in set(root.handlers) - set(handlers):
            handler.close()
        root.handlers[:] = handlers
        root.setLevel(level)


@contextmanager
def known_early(data: dict[str, Any]) -> Iterator[DictConfig]:
    """Hydra builds its callbacks, launcher and sweeper before a job begins, when it has no `${hydra:…}` yet."""
    setup_globals()
    config, earlier = OmegaConf.create(data), HydraConfig.instance().cfg
    with open_dict(schema := OmegaConf.structured(HydraConf)):
        config.hydra = OmegaConf.merge(schema, config.hydra)
    HydraConfig.instance().set_config(config)
    try:
        yield config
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
