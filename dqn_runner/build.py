"""From a config to objects. This is the one place that builds them, users' own classes too."""

import copy
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from math import prod
from typing import Any, cast

import numpy as np
import torch
from torch import nn

from dqn_runner.agents.dqn import DQN
from dqn_runner.backends import Backend
from dqn_runner.base.agent import Agent, defined_in, has_hook
from dqn_runner.base.explorer import Explorer
from dqn_runner.base.sampler import Sampler
from dqn_runner.base.stream import Stream
from dqn_runner.config.effects import UNTIMED_EXPLORATION
from dqn_runner.config.schema import Config, NetworkConfig
from dqn_runner.config.secrets import revealed
from dqn_runner.envs.base import Pool
from dqn_runner.envs.codec import tokenize
from dqn_runner.envs.goals import GoalFunctions
from dqn_runner.envs.make import is_atari
from dqn_runner.envs.opening import open_pool
from dqn_runner.envs.spec import MISSION, Spec
from dqn_runner.errors import InputError, OwnClassFailed, caution
from dqn_runner.kernels.agents import readout
from dqn_runner.learning.actors import Actor, EpsilonActor, ParameterNoiseActor
from dqn_runner.learning.collector import Collector
from dqn_runner.learning.describer import LearnedDescriber
from dqn_runner.learning.device import has_screens
from dqn_runner.learning.explorers import Boltzmann, EpsilonGreedy, Greedy, Lingering, Softmax
from dqn_runner.learning.frames import place_frames
from dqn_runner.learning.health import Health
from dqn_runner.learning.learners import Learner, ReplayLearner, RolloutLearner
from dqn_runner.learning.loop import Loop
from dqn_runner.learning.methods import make_agent
from dqn_runner.learning.mistakes import check_values, naming_own_classes
from dqn_runner.learning.overlap import OverlappedLearner
from dqn_runner.learning.parts import build_own
from dqn_runner.learning.resolve import resolve
from dqn_runner.learning.rnd import RND
from dqn_runner.learning.schedules import epsilon_schedule, ladder, piecewise
from dqn_runner.learning.statistics import InputStatistics
from dqn_runner.learning.units import Units
from dqn_runner.learning.values import Values
from dqn_runner.networks.convolutions import PLAIN
from dqn_runner.networks.encoders import CustomEncoder, Encoder, ImageEncoder
from dqn_runner.networks.inputs import Scaling
from dqn_runner.networks.layers import Linear, NoisyLinear
from dqn_runner.networks.network import Network
from dqn_runner.networks.weights import Weights
from dqn_runner.offline.logs import Logs
from dqn_runner.offline.loop import OfflineLoop
from dqn_runner.replay.buffer import Layout, Replay
from dqn_runner.replay.extras import Extras
from dqn_runner.replay.hindsight import EnvDescriber, GoalHindsight, Hindsight, MissionHindsight
from dqn_runner.replay.memory import check_batch, check_capacity, row_bytes
from dqn_runner.replay.rollout import Rollout
from dqn_runner.replay.store import Store
from dqn_runner.system.seeding import derive_seed, seed_globals, stream
from dqn_runner.system.targets import cannot_build, class_name, locate

CPU = torch.device("cpu")


def build_pool(config: Config, seed: int, cleanup: ExitStack, learned: Mapping[str, Any] | None = None) -> Pool:
    """`learned` has the wrappers' states in the run that this one starts from."""
    seed_globals(derive_seed(seed, "envs"))  # for envs that draw from the process-wide streams
    pool = open_pool(config.env, config.num_envs, derive_seed(seed, "envs"))
    cleanup.callback(pool.close)
    if learned:
        pool.reset(derive_seed(seed, "envs"), learned)
    return pool


def build_loop(
    config: Config,
    seed: int,
    pool: Pool,
    device: torch.device,
    cleanup: ExitStack,
    initialize: Callable[[Network], None] | None = None,
    worker: int = 0,
) -> Loop:
    """`initialize` may replace the network's first weights, before anything copies them."""
    backend, network, target = _build_networks(config, seed, pool.spec, device, initialize)
    config, agent = backend.config, backend.agent
    overlapping, on_cuda = overlaps(config, pool.spec, agent, device), device.type == "cuda"
    policy = target if config.agent.acts_with_target else network
    acting = _copy_for_acting(network) if overlapping and not on_cuda else policy
    weights, target_weights = Weights(network), None if target is network else Weights(target)
    acting_weights = weights if acting is network else (acting is target and target_weights) or Weights(acting)
    actor = _build_actor(config, seed, pool.spec, backend, acting, acting_weights, worker)
    memory = _build_memory(config, seed, pool, agent, network, cleanup)
    parts, streams = _learning_parts(backend, seed, memory, weights, target_weights, actor.values, acting)
    learner: Learner
    beside = None
    if isinstance(memory, Rollout):
        learner = RolloutLearner(memory, stream(seed, "minibatches"), *parts)
    elif acting is policy:
        learner = ReplayLearner(memory, *parts, late=overlapping)
    else:
        beside = cleanup.enter_context(ThreadPoolExecutor(1)) if _can_run_beside(config, backend) else None
        learner = OverlappedLearner(acting_weights, beside, memory, *parts)
    if isinstance(actor.explorer, Lingering):
        actor.explorer.units = learner.units
    preloading = None
    if config.buffer.preload and isinstance(memory, Replay):
        from dqn_runner.traces.preload import preload

        preloading = partial(preload, config, pool.spec, memory)
    statistics = InputStatistics(network)
    if config.network.normalize is True and not statistics.samples:
        caution(f"network.normalize has no effect: it standardises vectors, and {config.env.id} observes none.")
    health = Health(config, agent, actor, memory.store, network)
    collector = Collector(pool, actor, memory, statistics if statistics.samples else None, health)
    overlap = "; the envs step beside the updates" if beside or (overlapping and on_cuda) else ""
    return Loop(collector, learner, policy, streams, preloading, f"{backend}{overlap}", overlapping)


def build_offline_loop(
    config: Config, logs: Logs, device: torch.device, initialize: Callable[[Network], None] | None
) -> OfflineLoop:
    backend, network, target = _build_networks(config, config.seed, logs.spec, device, initialize)
    config, agent, spec = backend.config, backend.agent, logs.spec
    check_batch(config, spec, False, prod(agent.head_shape(spec.num_actions)), agent.lookahead)
    trained = logs.select(logs.keys >= np.uint64(spec.held_below))
    capacity = len(trained.flags) + Layout.of(config.buffer, spec, agent.lookahead).smallest_ring
    sized = config.model_copy(update={"num_envs": 1, "buffer": config.buffer.model_copy(update={"capacity": capacity})})
    replay = _build_replay(sized, config.seed, spec, agent, network)
    weights, target_weights = Weights(network), None if target is network else Weights(target)
    parts, streams = _learning_parts(backend, config.seed, replay, weights, target_weights, None, network)
    rewards = trained.rewards.clip(-1, 1) if config.env.clip_rewards else trained.rewards
    with naming_own_classes(InputError):
        replay.fill(trained.frames, trained.actions, rewards, trained.flags, trained.ages)
    policy = target if config.agent.acts_with_target else network
    return OfflineLoop(logs, ReplayLearner(replay, *parts), policy, streams, str(backend))


def _build_networks(
    config: Config, seed: int, spec: Spec, device: torch.device, initialize: Callable[[Network], None] | None
) -> tuple[Backend, Network, Network]:
    """The online one and its target."""
    seed_globals(derive_seed(seed, "network"))
    agent = make_agent(config.agent)
    config = resolve(config, spec, agent)
    network = build_network(config, spec, agent, device)
    _try_out(agent, network, spec)
    backend = Backend.choose(config, spec, agent, network)
    backend.adapt(network)
    if initialize:
        initialize(network)
    return backend, network, _copy_as_target(network) if agent.uses_target_network else network


def _learning_parts(
    backend: Backend,
    seed: int,
    memory: Replay | Rollout,
    weights: Weights,
    target_weights: Weights | None,
    values: Values | None,
    acting: Network,
) -> tuple[tuple[Any, ...], dict[str, Stream]]:
    """What a `Learner` takes after its memory, and the random streams."""
    config, agent = backend.config, backend.agent
    network, target = (cast(Network, each.network) for each in (weights, target_weights or weights))
    memory.extras = _build_extras(config, agent, memory.store, extras_stream := Stream())
    rewritten = memory.hindsight.field if isinstance(memory, Replay) and memory.hindsight else None
    frames = place_frames(config.buffer.device, memory.store, rewritten, network.device)
    gradient = backend.gradient(network, weights, target, target_weights, frames)
    backend.warm_up(gradient, values)
    named = {agent.random_stream: "agent", agent.augment_stream: "augment", extras_stream: "extras"}
    streams = _seeded_streams(seed, named, network, acting)

    fresh = lambda: build_network(config, backend.spec, make_agent(config.agent))  # noqa: E731
    heads = [each.head for each in dict.fromkeys([network, target])]
    units = None if network.head.scale is None else Units(heads, config.env.game)
    return (agent, weights, target_weights, backend.updater(weights, gradient), units, frames, fresh), streams


def overlaps(config: Config, spec: Spec, agent: Agent, device: torch.device) -> bool:
    """`auto` does not depend on the back end or on the cores, so that neither changes what a run learns from."""
    if config.overlap != "auto":
        return config.overlap
    if device.type == "cuda":
        return not (agent.uses_rollouts and agent.samples_actions)  # a policy gradient needs its newest weights' steps
    alone = config.distributed.name == "none" and device.type == "cpu"
    return alone and has_screens(spec) and not (agent.uses_rollouts or config.buffer.recurrent)


def _can_run_beside(config: Config, backend: Backend) -> bool:
    """Whether the two threads would share nothing. Users' code on both sides might, if only a global random stream."""
    agent, env = backend.agent, config.env
    shared = config.network.normalize is True
    acts_as_built_in = backend.has_whole_network and readout(agent) and not has_hook(agent, "draw_attitude")
    plays_as_built_in = acts_as_built_in and is_atari(env) and not (env.wrappers or env.train_wrappers)
    plays_as_built_in = plays_as_built_in and not (config.exploration.target or config.buffer.sampler.target)
    learns_as_built_in = not (config.agent.target or config.network.target or config.optimizer.target)
    pays = backend.has_whole_network or config.overlap is True  # PyTorch's layers have a use for every thread
    shared = shared or config.agent.resets.every > 0 or has_hook(agent, "horizon", "step_extras", "after_update")
    safe = bool(learns_as_built_in or plays_as_built_in) and not (shared or backend.compiled)
    return safe and pays and torch.get_num_threads() > 1


def build_network(config: Config, spec: Spec, agent: Agent, device: torch.device = CPU) -> Network:
    exploration, settings = config.exploration, resolve(config, spec, agent).network
    sigma = exploration.sigma if exploration.name == "noisy" else settings.noisy_layers
    linear: Linear = partial(NoisyLinear, sigma=sigma, stream=Stream()) if sigma else nn.Linear
    encoder = (
        Encoder(
            spec.inputs,
            settings.name,
            _scaling(settings),
            settings.layer_norm,
            settings.text,
            settings.convolutions,
            settings.motion,
        )
        if settings.target is None
        else _own_encoder(settings, spec)
    )
    if not any(isinstance(each, ImageEncoder) for each in encoder.modules()):
        if settings.convolutions.plain() != PLAIN.plain():
            raise InputError("network.convolutions is set, but this network has none of ours. Leave those keys out.")
        if settings.motion and settings.may_convolve:
            raise InputError("network.motion is for images, and this env observes none. Set network.motion=0.")
    agent.n_step = config.buffer.n_step
    with naming_own_classes(InputError):
        network = Network(encoder, spec, settings, agent, linear)
        network.adopt(agent)
    if settings.weight_init == "xavier":
        network.start_as_xavier()
    network.scale_outputs(settings.output_gain)
    dense = [layer for layer in (*network.dense, *network.head.modules()) if isinstance(layer, nn.Linear)]
    if (sigma or exploration.name == "param_noise") and not dense:
        noise = "network.noisy_layers" if settings.noisy_layers else f"exploration={exploration.name}"
        raise InputError(
            f"{noise} perturbs dense layers, and the head of {class_name(agent)} has no nn.Linear. Set "
            "network.hidden, or choose another exploration."
        )
    if settings.target is None and device.type != "mps":  # where that layout is slow
        encoder.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network.to(device)


def _scaling(settings: NetworkConfig) -> Scaling:
    return "normalize" if settings.normalize else settings.rescale


def _own_encoder(settings: NetworkConfig, spec: Spec) -> CustomEncoder:
    assert settings.target is not None
    make = partial(locate(settings.target, "network._target_"), **revealed(settings.arguments))
    try:
        encoder = CustomEncoder(spec.inputs, make, _scaling(settings))
        encoder.width(spec)
    except Exception as error:
        raise cannot_build("network._target_", settings.target, error, "the input's shape and its own keys") from error
    return encoder


def build_values(config: Config, spec: Spec, agent: Agent, network: Network) -> Values:
    return Backend.choose(config, spec, agent, network).values(network, Weights(network))


def replay_bytes(config: Config, pool: Pool, network: Network, lookahead: int = 0) -> float:
    """The size of the full replay. One that cannot work here is refused."""
    per_row = row_bytes(config.buffer, pool.spec, pool.frame(0), network.state_size)
    check_capacity(config, pool.spec, per_row, lookahead=lookahead)
    return per_row * config.buffer.capacity


def _try_out(agent: Agent, network: Network, spec: Spec) -> None:
    """What this draws from any stream, it draws before that is seeded or restored."""
    with naming_own_classes(InputError), torch.no_grad():
        check_values(agent, network, spec.num_actions)
        if isinstance(agent, DQN) and agent.config.squash:
            agent.target_needs_squashing(spec.num_actions, network.device, strict=defined_in(agent, "loss") is DQN)


def _seeded_streams(seed: int, names: dict[Stream, str], network: Network, acting: Network) -> dict[str, Stream]:
    for name, each in network.streams():
        names.setdefault(each, name)
    for name, each in acting.streams():
        names.setdefault(each, f"acting.{name}")
    for each, name in names.items():
        each.rng = stream(seed, "stream", name)
    return {name: each for each, name in names.items()}


def _copy_as_target(network: Network) -> Network:
    target = copy.deepcopy(network)
    for module in target.resting_modules():
        module.training = False
    return target


def _copy_for_acting(network: Network) -> Network:
    """With random streams of its own, as it runs beside the original."""
    return copy.deepcopy(network, {id(each): Stream() for _, each in network.streams()})


def _build_memory(
    config: Config, seed: int, pool: Pool, agent: Agent, network: Network, cleanup: ExitStack
) -> Replay | Rollout:
    check_batch(config, pool.spec, agent.uses_rollouts, prod(agent.head_shape(pool.spec.num_actions)), agent.lookahead)
    if agent.uses_rollouts:
        return Rollout(pool.spec, config.num_envs, config.buffer.n_step, config.agent.gamma)
    hindsight = _build_hindsight(config, seed, pool.spec, cleanup)
    replay_bytes(config, pool, network, agent.lookahead)
    return _build_replay(config, seed, pool.spec, agent, network, hindsight)


def _build_replay(
    config: Config,
    seed: int,
    spec: Spec,
    agent: Agent,
    network: Network,
    hindsight: Callable[[Store], Hindsight] | None = None,
) -> Replay:
    buffer, rng, sampler = config.buffer, stream(seed, "replay"), None
    if buffer.sampler.target:
        sampler = build_own(buffer.sampler, "buffer.sampler", Sampler, capacity=buffer.capacity)
    bonus = RND(config.bonus, spec, network.device) if config.bonus.name == "rnd" else None
    parts = rng, network.state_size, hindsight, agent.lookahead, sampler, bonus, agent.keeps_demos
    return Replay(buffer, spec, config.num_envs, config.agent.gamma, *parts)


def _build_extras(config: Config, agent: Agent, store: Store, source: Stream) -> Extras | None:
    """A copy of the agent shows their shapes, so that a counter of its own does not move."""
    try:
        with naming_own_classes(InputError):
            example = copy.copy(agent).step_extras(source.rng)
        make, owner = lambda: agent.step_extras(source.rng), f"{class_name(agent)}.step_extras"
        return Extras(store, bool(config.buffer.preload or config.data.path), make, example, owner) or None
    except OwnClassFailed as error:
        raise InputError(str(error)) from error


def _build_actor(
    config: Config, seed: int, spec: Spec, backend: Backend, network: Network, weights: Weights, worker: int
) -> Actor:
    agent, shape = backend.agent, (config.num_envs, spec.num_actions, network.state_size)
    epsilon: Callable[[int], Any] = epsilon_schedule(config.exploration, spec.is_finite)
    if config.exploration.name == "ladder":  # on Ray, one ladder runs through all workers' envs
        rungs = ladder(config.exploration, config.distributed.workers * config.num_envs).reshape(-1, config.num_envs)
        epsilon = lambda step: rungs[worker]  # noqa: E731
    explorer, rng = build_explorer(config, agent, epsilon), stream(seed, "exploration")
    if config.exploration.name == "param_noise":
        explorer = explorer if config.exploration.target else Greedy()
        return ParameterNoiseActor(
            agent, backend.values, explorer, shape, rng, epsilon, network, weights, config.exploration
        )
    kind = EpsilonActor if type(explorer) in (EpsilonGreedy, Lingering) else Actor
    return kind(agent, backend.values(network, weights), explorer, shape, rng)


def build_explorer(config: Config, agent: Agent, epsilon: Callable[[int], Any]) -> Explorer:
    if config.exploration.target:
        return build_own(config.exploration, "exploration", Explorer)
    if agent.samples_actions:
        return Softmax()
    settings = config.exploration
    if settings.temperature:
        return Boltzmann(epsilon, settings.temperature)
    if settings.short_steps and settings.name not in UNTIMED_EXPLORATION:
        return Lingering(epsilon, piecewise([(0, settings.start / 2), (settings.short_steps, settings.end)]))
    return EpsilonGreedy(epsilon)


def _build_hindsight(config: Config, seed: int, spec: Spec, cleanup: ExitStack) -> Callable[[Store], Hindsight] | None:
    buffer = config.buffer
    if not (buffer.her or buffer.learned_her):
        return None
    if buffer.her and spec.has_goals:
        goals = GoalFunctions(config.env, spec)
        cleanup.callback(goals.close)
        return lambda store: GoalHindsight(
            store, buffer.hindsight, goals.reward, goals.terminated, config.env.clip_rewards
        )
    mission = spec.field(MISSION)
    if mission is None or mission.kind != "text" or (buffer.learned_her and len(spec.inputs) == 1):
        seen = ", ".join(f"{field.name} {field.source_shape or ''}".strip() for field in spec.inputs)
        if buffer.her:
            raise InputError(
                f"buffer=her needs goals, but {config.env.id} observes {seen}. "
                "Use an env with achieved_goal and desired_goal, or with a mission."
            )
        raise InputError(
            f"buffer=learned_her writes missions from what the agent sees, but {config.env.id} observes {seen}. "
            "Use an env with a mission beside its other observations, or buffer=her for goals."
        )
    if buffer.her:
        return lambda store: MissionHindsight(
            store, buffer.hindsight, EnvDescriber(partial(tokenize, words=mission.shape[0]))
        )
    describer = LearnedDescriber(spec, buffer.describer, stream(seed, "describer"))
    return lambda store: MissionHindsight(store, buffer.hindsight, describer)
