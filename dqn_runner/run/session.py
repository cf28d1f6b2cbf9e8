"""One run, from its config to its summary."""

import errno
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from typing import Any

from dqn_runner.base.callback import Callback
from dqn_runner.config.schema import Config
from dqn_runner.distributed import plan
from dqn_runner.errors import Interrupted, RunError, RunnerError, cautions_to
from dqn_runner.run import resuming
from dqn_runner.run.configure import check
from dqn_runner.run.prepare import Prepared, prepare
from dqn_runner.run.provenance import provenance
from dqn_runner.run.supervisor import Supervisor
from dqn_runner.run.watchdog import Hung, tracing_crashes, watching
from dqn_runner.storage.checkpoints import Checkpoints, Loaded
from dqn_runner.storage.folder import RunFolder, find_run, fresh_folder
from dqn_runner.system.console import Display
from dqn_runner.system.seeding import isolated
from dqn_runner.system.signals import Stop


def run(
    config: Config, overrides: Sequence[str] = (), *, callbacks: Sequence[Callback] = (), quiet: bool = False
) -> dict[str, Any]:
    """Start a run, or continue `config.resume`. `overrides` is what the user typed, for the record."""
    with ExitStack() as cleanup:
        return _Session(config, Display(quiet), cleanup).run(overrides, callbacks)


def preflight(config: Config) -> None:
    """Make every check that a run makes before it has a folder, but for those that need Ray running."""
    _check(config)
    with cautions_to(lambda _: None), ExitStack() as cleanup:
        prepare(config, (), None, Display(quiet=True), Stop(), cleanup, trial=True)


def _check(config: Config) -> list[str]:
    return check(config) + (plan.check(config) if config.distributed.name != "none" else [])


class _Session:
    def __init__(self, config: Config, display: Display, cleanup: ExitStack) -> None:
        self._config, self._display, self._cleanup = config, display, cleanup
        self._supervisor: Supervisor | None = None
        self._saved: Config | None = None  # what a resumed run's folder held
        cleanup.enter_context(isolated())
        cleanup.enter_context(cautions_to(display.warn))
        cleanup.enter_context(closing(display))
        for warning in _check(config):
            display.warn(warning)
        self._stop = cleanup.enter_context(Stop().listening())
        cleanup.enter_context(watching(self._stop, self._give_up))

    def run(self, overrides: Sequence[str], callbacks: Sequence[Callback]) -> dict[str, Any]:
        config, display, cleanup = self._config, self._display, self._cleanup
        folder, loaded, earlier = None, None, {}
        if config.resume:
            folder, named = find_run(config.resume)
            cleanup.enter_context(folder.locked())
            earlier, self._saved = folder.read_summary(), folder.read_config()
            if named is None and resuming.is_complete(config, self._saved, earlier):
                resuming.send_complete(config, self._saved, folder, earlier["steps"], display)
                return {**earlier, "run_dir": str(folder.path)}
            loaded = Checkpoints(folder.checkpoints).load(named, config.checkpoint.replay, display.warn)
            resuming.check_checkpoint(loaded, config, folder, earlier)
        elif config.run_dir:
            RunFolder(config.run_dir).check_unused()

        prepared = prepare(config, callbacks, loaded, display, self._stop, cleanup)
        if folder is None:
            folder = RunFolder(config.run_dir or fresh_folder(config.name, config.env.name, config.env.id))
            cleanup.enter_context(folder.locked())
            folder.check_unused()
        facts = prepared.facts
        typed = [*earlier.get("overrides", ()), *(text for text in overrides if not text.startswith("resume="))]
        facts |= {"run_dir": str(folder.path), "overrides": typed, **provenance()}
        facts |= {"name": config.name, "tags": config.tags}
        if "command" in earlier:
            facts |= {"command": earlier["command"], "resume_command": facts["command"]}
        self._supervise(folder, prepared, loaded)
        return folder.read_summary()

    def _supervise(self, folder: RunFolder, prepared: Prepared, loaded: Loaded | None) -> None:
        """Train, and leave the summary and the log saying how it ended."""
        display, (config, trainer, evaluator, callbacks, facts) = self._display, prepared
        display.log_to(folder.log)
        display.say(f"Run folder: {folder.path}")
        if self._saved and (advice := resuming.way_back(self._saved, config, folder)):
            display.say(advice)
        try:
            with tracing_crashes(folder.log):
                folder.write_config(config)
                self._supervisor = Supervisor(config, folder, trainer, evaluator, callbacks, display, facts, loaded)
                self._cleanup.callback(self._supervisor.log.close)
                self._supervisor.run(self._stop)
                self._supervisor.end("pruned" if self._supervisor.pruned else "finished")
            display.say(f"Finished at step {trainer.step:,}. Results are in {folder.path}")
        except KeyboardInterrupt as interruption:
            self._end("interrupted")
            outcome = "Saved" if isinstance(interruption, Interrupted) else "Stopped without saving"
            display.say(f"{outcome} at step {trainer.step:,}. Continue with: {folder.resume_command()}")
            raise
        except (Exception, SystemExit, Hung) as error:
            cause = f"At step {trainer.step:,}: {_explain(error)}"
            display.log_traceback(error)
            self._end("failed", cause)
            saved = Checkpoints(folder.checkpoints).newest_first()
            remains = f" Its last checkpoint, {saved[0].name}, is intact: {folder.resume_command()}" if saved else ""
            raise RunError(
                f"{cause}\nThe traceback is in {folder.log}.{self._undo_changes(folder)}{remains}"
            ) from error

    def _end(self, status: str, cause: str | None = None) -> None:
        if self._supervisor:
            with suppress(OSError):
                self._supervisor.end(status, cause)

    def _undo_changes(self, folder: RunFolder) -> str:
        """A value typed beside `resume` may be the cause. It is kept only once the run has saved under it."""
        if self._saved is None or (self._supervisor and self._supervisor.has_saved):
            return ""
        saved = self._saved.model_copy(update={"total_steps": self._config.total_steps})
        if not (keys := [key for key, _ in resuming.changes(saved, self._config)]):
            return ""
        with suppress(OSError):
            folder.write_config(saved)
            return f" The change to {', '.join(keys)} has not been kept."
        return ""

    def _give_up(self, cause: str) -> None:
        """From another thread, just before the process ends."""
        self._display.warn(cause)
        if self._supervisor:
            self._supervisor.write_summary("failed", cause.splitlines()[0])


def _explain(error: BaseException) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"The disk is full ({error.strerror}). Free some space, or set checkpoint.replay=false, and resume."
    if isinstance(error, MemoryError):
        return "Out of memory. Free some and resume, or start a new run with a smaller buffer.capacity."
    if isinstance(error, SystemExit):
        return f"Code that the config names called sys.exit({error.code!r})."
    return str(error) if isinstance(error, RunnerError | Hung) else f"{type(error).__name__}: {error}"
