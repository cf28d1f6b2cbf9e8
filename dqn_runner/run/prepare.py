"""Building all of a run, and starting or restoring it. Nothing is written."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dqn_runner.base.callback import Callback
from dqn_runner.build import build_loop, build_offline_loop, build_pool, replay_bytes
from dqn_runner.config.schema import Config
from dqn_runner.distributed import plan
from dqn_runner.envs.base import Pool
from dqn_runner.envs.carrying import is_normaliser
from dqn_runner.envs.make import is_atari
from dqn_runner.errors import InputError
from dqn_runner.evaluation.episodes import evaluation_pool
from dqn_runner.evaluation.fit import check_fit
from dqn_runner.evaluation.periodic import Evaluator, try_out_envs
from dqn_runner.evaluation.policy import load_weights, read_policy
from dqn_runner.learning.checks import check_epsilon
from dqn_runner.learning.device import configured, cpu_is_likely_faster, has_screens, pick_device, pick_threads
from dqn_runner.learning.loop import Loop, Trainer
from dqn_runner.learning.methods import make_agent
from dqn_runner.learning.resolve import resolve
from dqn_runner.offline.estimate import Estimator
from dqn_runner.offline.logs import Logs
from dqn_runner.offline.loop import OfflineLoop, open_logs
from dqn_runner.replay.buffer import Replay
from dqn_runner.run.callbacks import Callbacks
from dqn_runner.run.resuming import replay_progress
from dqn_runner.storage.checkpoints import Loaded
from dqn_runner.system.console import Display
from dqn_runner.system.seeding import isolated
from dqn_runner.system.signals import Stop
from dqn_runner.trackers.tracking import Tracking


class Prepared(NamedTuple):
    config: Config  # resolved
    trainer: Trainer
    evaluator: Evaluator
    callbacks: Callbacks
    facts: dict[str, Any]


def prepare(
    config: Config,
    given: Sequence[Callback],
    loaded: Loaded | None,
    display: Display,
    stop: Stop,
    cleanup: ExitStack,
    trial: bool = False,
) -> Prepared:
    """A `trial` trains alone, in place of on Ray."""
    callbacks = Callbacks(config, given, [Tracking(client, display.warn) for client in config.tracker.options])
    if loaded and "callbacks" in loaded.state["run"]:
        callbacks.load_state_dict(loaded.state["run"]["callbacks"])
    distributed = config.distributed.name != "none"
    local = plan.server_config(config) if distributed and not trial else config
    evaluated = try_out_envs(config)
    initialize, learned = None, None
    if config.init_from and not loaded:
        _, saved = read_policy(config.init_from, False, display.warn)
        initialize = partial(load_weights, saved=saved, source=f"init_from={config.init_from}")
        learned = saved.get("wrappers")
    source = (
        _open_data(config, loaded, display) if config.data.path else build_pool(local, config.seed, cleanup, learned)
    )
    spec, pool = source.spec, source if isinstance(source, Pool) else None
    if initialize and spec.columns != saved["spec"].get("columns", ""):
        raise InputError(f"init_from={config.init_from} read other columns, categories or actions. Leave it out.")
    config = resolve(config, spec, make_agent(config.agent))
    for warning in check_epsilon(config, spec):
        display.warn(warning)
    device = pick_device(local.device, spec)
    if evaluated:
        check_fit(spec, evaluated, "eval.env")
    # Sums are split by thread, so an exact resume needs as many threads as before.
    threads = loaded.state["threads"] if loaded and config.threads == "auto" else pick_threads(config, spec, device)
    fixed_shapes = not config.buffer.recurrent
    cleanup.enter_context(configured(device, threads, config.deterministic, fixed_shapes, has_screens(spec)))
    if distributed and pool:
        from dqn_runner.distributed import launch

        network = launch.first_network(config, pool, initialize)
    trainer: Trainer
    estimator = None
    if isinstance(source, Logs):
        trainer = build_offline_loop(config, source, device, initialize)
        estimator = Estimator(source, source.keys < np.uint64(spec.held_below), config.agent.gamma)
    elif distributed and not trial:
        trainer = launch.build_server(config, source, network, learned, threads, display, cleanup)
    else:
        trainer = build_loop(config, config.seed, source, device, cleanup, initialize)
    evaluator = Evaluator(config, spec, device, display, pool, estimator)
    cleanup.callback(evaluator.close)

    parameters = sum(parameter.numel() for parameter in trainer.network.parameters())
    facts = {"device": str(device), "threads": threads, "parameters": parameters, "env_id": config.env.id}
    if is_atari(config.env):
        facts["atari"] = {key: getattr(config.env, key) for key in ("sticky", "noop_max", "life_loss")}
    _introduce(config, trainer, pool, facts, display)
    if config.device == "auto" and device.type != "cpu" and cpu_is_likely_faster(config, spec, trainer.network):
        display.note("A network this small probably trains faster on the CPU's kernels. Try device=cpu.")

    if loaded:
        for notice in trainer.load(loaded.state["trainee"], loaded.replay, replay_progress(config, display, stop)):
            display.warn(notice)
        display.say(f"Resumed at step {trainer.step:,} from {loaded.path}")
    else:
        for note in trainer.start():
            display.say(note)
    return Prepared(config, trainer, evaluator, callbacks, facts)


def _open_data(config: Config, loaded: Loaded | None, display: Display) -> Logs:
    """An env is opened only for its spaces."""
    if not config.env.exists:
        return open_logs(config, None, loaded, display.say)
    with isolated(config.seed), closing(evaluation_pool(config.env, config.num_envs)) as pool:
        if any(map(is_normaliser, pool.wrapper_states())):
            raise InputError("NormalizeObservation learns as the env is played, so not from data.path. Leave it out.")
    return open_logs(config, pool.spec, loaded, display.say)


def _introduce(config: Config, trainer: Trainer, pool: Pool | None, facts: dict[str, Any], display: Display) -> None:
    screens = "atari" in facts and trainer.spec.fields[0].kind == "image" and trainer.spec.fields[0].shape[0] == 1
    if screens and config.env.name == "gym" and config.env.frame_stack == 1 and not config.buffer.recurrent:
        display.warn("One Atari frame shows no motion. env=atari stacks four, and has settings that suit the games.")
    agent = config.agent.target or config.agent.name
    display.say(f"{agent} on {config.env.id}; {facts['device']}, {facts['threads']} thread(s)")
    for note in pool.notes if pool else ():
        display.say(f"The observation {note}")
    display.say(f"Network: {trainer.network.describe()}; {facts['parameters']:,} parameters")
    if isinstance(trainer, Loop | OfflineLoop):
        display.say(f"Path: {trainer.path}")
    if pool and isinstance(trainer, Loop) and isinstance(trainer.learner.memory, Replay):
        size = replay_bytes(config, pool, trainer.network)
        options = ", ".join(config.buffer.options) or "uniform"
        place = ""
        if trainer.network.device.type == "cuda":
            unfit = ", as they do not fit on the GPU" * (config.buffer.device == "auto")
            place = (
                "; its frames are on the GPU too" if trainer.learner.frames else f"; its frames stay on the host{unfit}"
            )
        display.say(f"Replay: {options}; {config.buffer.capacity:,} steps, about {size / 1e6:,.0f} MB when full{place}")
