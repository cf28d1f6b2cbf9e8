"""One run, from its config to its summary."""

import errno
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, NamedTuple

from dqn_runner.base.callback import Callback
from dqn_runner.build import build_loop, build_pool, replay_bytes
from dqn_runner.config.schema import Config
from dqn_runner.distributed import plan
from dqn_runner.envs.make import is_atari
from dqn_runner.errors import Interrupted, RunError, RunnerError
from dqn_runner.evaluation.periodic import Evaluator
from dqn_runner.evaluation.policy import load_weights, read_policy
from dqn_runner.learning.device import configured, pick_device, pick_threads
from dqn_runner.learning.loop import Loop, Trainer
from dqn_runner.replay.buffer import Replay
from dqn_runner.run.callbacks import Callbacks
from dqn_runner.run.configure import check
from dqn_runner.run.provenance import provenance
from dqn_runner.run.supervisor import Supervisor
from dqn_runner.storage.checkpoints import Checkpoints, Loaded
from dqn_runner.storage.folder import RunFolder, find_run, unique_folder
from dqn_runner.system.console import Display
from dqn_runner.system.signals import Stop


class Prepared(NamedTuple):
    trainer: Trainer
    evaluator: Evaluator
    callbacks: Callbacks
    facts: dict[str, Any]


def run(
    config: Config, overrides: Sequence[str] = (), *, callbacks: Sequence[Callback] = (), quiet: bool = False
) -> dict[str, Any]:
    """Start a run, or continue `config.resume`. `overrides` is what the user typed, for the record."""
    display = Display(quiet)
    for warning in _check(config):
        display.warn(warning)
    with ExitStack() as cleanup:
        stop = cleanup.enter_context(Stop().listening())
        cleanup.enter_context(display.open())
        folder, loaded, earlier = None, None, {}
        if config.resume:
            folder, named = find_run(config.resume)
            cleanup.enter_context(folder.locked())
            earlier = folder.read_summary()
            if named is None and _has_nothing_to_do(config, folder, earlier):
                display.say(f"{folder.path} is finished, at step {earlier['steps']:,}. Raise total_steps to extend it.")
                return {**earlier, "run_dir": str(folder.path)}
            loaded = Checkpoints(folder.checkpoints).load(named, config.checkpoint.replay, display.warn)
        elif config.run_dir:
            RunFolder(config.run_dir).check_unused()

        prepared = _prepare(config, callbacks, loaded, display, cleanup)
        facts = prepared.facts
        if folder is None:
            label = config.env.id if config.env.name in ("gym", "atari", "custom") else config.env.name
            folder = RunFolder(config.run_dir or unique_folder("outputs", label))
            cleanup.enter_context(folder.locked())
            folder.check_unused()
        typed = [*earlier.get("overrides", ()), *(text for text in overrides if not text.startswith("resume="))]
        facts |= {"run_dir": str(folder.path), "overrides": typed, **provenance()}
        if "command" in earlier:
            facts |= {"command": earlier["command"], "resume_command": facts["command"]}
        _supervise(config, folder, prepared, loaded, display, stop)
        return folder.read_summary()


def preflight(config: Config) -> None:
    """Make every check that a run makes before it has a folder, but for those that need Ray running."""
    _check(config)
    with ExitStack() as cleanup:
        _prepare(config, (), None, Display(quiet=True), cleanup, trial=True)


def _check(config: Config) -> list[str]:
    return check(config) + (plan.check(config) if config.distributed.name != "none" else [])


def _has_nothing_to_do(config: Config, folder: RunFolder, summary: dict[str, Any]) -> bool:
    if summary.get("status") != "finished":
        return False
    saved = folder.read_config()
    same_end = config.total_steps == summary.get("total_steps") and config.stop_at_return == saved.stop_at_return
    return same_end or config.total_steps <= summary["steps"]


def _prepare(
    config: Config,
    given: Sequence[Callback],
    loaded: Loaded | None,
    display: Display,
    cleanup: ExitStack,
    trial: bool = False,
) -> Prepared:
    """Build everything, and start it or restore it. Nothing is written. A `trial` trains alone, in place of on Ray."""
    callbacks = Callbacks(config, given)
    if loaded and "callbacks" in loaded.state["run"]:
        callbacks.load_state_dict(loaded.state["run"]["callbacks"])
    distributed = config.distributed.name != "none"
    local = plan.server_config(config) if distributed and not trial else config
    device = pick_device(local.device)
    pool = build_pool(local, config.seed, cleanup)
    # Sums are split by thread, so an exact resume needs as many threads as before.
    threads = loaded.state["threads"] if loaded and config.threads == "auto" else pick_threads(config, pool.spec)
    cleanup.enter_context(configured(device, threads, config.deterministic))
    initialize = None
    if config.init_from and not loaded:
        _, saved = read_policy(config.init_from, False, display.warn)
        initialize = partial(load_weights, saved=saved, source=f"init_from={config.init_from}")
    if distributed:
        from dqn_runner.distributed import launch

        network = launch.first_network(config, pool, initialize)
    trainer: Trainer
    if distributed and not trial:
        trainer = launch.build_server(config, pool, network, threads, display, cleanup)
    else:
        trainer = build_loop(config, config.seed, pool, device, cleanup, initialize)
    evaluator = Evaluator(config, pool.spec, device, display)
    cleanup.callback(evaluator.close)

    parameters = sum(parameter.numel() for parameter in trainer.network.parameters())
    facts = {"device": str(device), "threads": threads, "parameters": parameters, "env_id": config.env.id}
    if is_atari(config.env):
        facts["atari"] = {key: getattr(config.env, key) for key in ("sticky", "noop_max", "life_loss")}
        if config.env.name == "gym" and config.env.frame_stack == 1 and not config.buffer.recurrent:
            display.warn(
                "One Atari frame shows no motion. env=atari stacks four, and has settings that suit the games."
            )
    display.say(f"{config.agent.target or config.agent.name} on {config.env.id}; {device}, {threads} thread(s)")
    display.say(f"Network: {trainer.network.describe()}; {parameters:,} parameters")
    if isinstance(trainer, Loop) and isinstance(trainer.learner.memory, Replay):
        size = replay_bytes(config, pool, trainer.network)
        options = ", ".join(config.buffer.options) or "uniform"
        display.say(f"Replay: {options}; {config.buffer.capacity:,} steps, about {size / 1e6:,.0f} MB when full")

    if loaded:
        for notice in trainer.load(loaded.state["trainee"], loaded.replay):
            display.warn(notice)
        display.say(f"Resumed at step {trainer.step:,} from {loaded.path}")
    else:
        for note in trainer.start():
            display.say(note)
    return Prepared(trainer, evaluator, callbacks, facts)


def _supervise(
    config: Config, folder: RunFolder, prepared: Prepared, loaded: Loaded | None, display: Display, stop: Stop
) -> None:
    """Train, and leave the summary and the log saying how it ended."""
    trainer, evaluator, callbacks, facts = prepared
    display.log_to(folder.log)
    display.say(f"Run folder: {folder.path}")
    supervisor = None
    try:
        folder.write_config(config)
        supervisor = Supervisor(config, folder, trainer, evaluator, callbacks, display, facts, loaded)
        supervisor.run(stop)
        supervisor.end("finished")
        display.say(f"Finished at step {trainer.step:,}. Results are in {folder.path}")
    except KeyboardInterrupt as interruption:
        if supervisor:
            with suppress(OSError):
                supervisor.end("interrupted")
        outcome = "Saved" if isinstance(interruption, Interrupted) else "Stopped without saving"
        display.say(f"{outcome} at step {trainer.step:,}. Continue with: dqn-run resume={folder.path}")
        raise
    except Exception as error:
        cause = f"At step {trainer.step:,}: {_explain(error)}"
        display.log_traceback(error)
        if supervisor:
            with suppress(OSError):
                supervisor.end("failed", cause)
        saved = Checkpoints(folder.checkpoints).newest_first()
        remains = f" Its last checkpoint, {saved[0].name}, is intact: dqn-run resume={folder.path}" if saved else ""
        raise RunError(f"{cause}\nThe traceback is in {folder.log}.{remains}") from error
    finally:
        if supervisor:
            supervisor.log.close()


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"The disk is full ({error.strerror}). Free some space, or set checkpoint.replay=false, and resume."
    if isinstance(error, MemoryError):
        return "Out of memory. Free some, or start a run with a smaller buffer.capacity."
    return str(error) if isinstance(error, RunnerError) else f"{type(error).__name__}: {error}"
