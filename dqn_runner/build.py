"""From a config to objects. This is the one place that builds them, users' own classes too."""

import copy
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import torch
from torch import nn

from dqn_runner.agents.dqn import DQN
from dqn_runner.base.agent import Agent, defined_in
from dqn_runner.base.stream import Stream
from dqn_runner.config.schema import Config, NetworkConfig
from dqn_runner.envs.goals import GoalFunctions
from dqn_runner.envs.make import is_atari
from dqn_runner.envs.pool import EnvPool
from dqn_runner.envs.spaces import tokenize
from dqn_runner.envs.spec import MISSION, Spec
from dqn_runner.errors import InputError, caution
from dqn_runner.kernels.agents import readout
from dqn_runner.kernels.paths import Path
from dqn_runner.learning.actors import Actor, ParameterNoiseActor, SamplingActor
from dqn_runner.learning.collector import Collector
from dqn_runner.learning.describer import LearnedDescriber
from dqn_runner.learning.device import has_screens
from dqn_runner.learning.health import Health
from dqn_runner.learning.learners import Learner, ReplayLearner, RolloutLearner
from dqn_runner.learning.loop import Loop
from dqn_runner.learning.methods import has_built_in_values, make_agent, outputs_values
from dqn_runner.learning.mistakes import check_values, naming_own_classes
from dqn_runner.learning.overlap import OverlappedLearner
from dqn_runner.learning.schedules import epsilon_schedule
from dqn_runner.learning.statistics import InputStatistics
from dqn_runner.learning.units import ValueUnit
from dqn_runner.learning.values import Values
from dqn_runner.networks.encoders import CustomEncoder, Encoder
from dqn_runner.networks.heads import LinearHead
from dqn_runner.networks.inputs import Scaling
from dqn_runner.networks.layers import Linear, NoisyLinear
from dqn_runner.networks.network import Network
from dqn_runner.networks.weights import Weights
from dqn_runner.replay.buffer import Replay
from dqn_runner.replay.hindsight import EnvDescriber, GoalHindsight, Hindsight, MissionHindsight
from dqn_runner.replay.memory import check_batch, check_capacity, row_bytes
from dqn_runner.replay.rollout import Rollout
from dqn_runner.replay.store import Store
from dqn_runner.system.seeding import derive_seed, seed_globals, stream
from dqn_runner.system.targets import cannot_build, locate

CPU = torch.device("cpu")


def build_pool(config: Config, seed: int, cleanup: ExitStack) -> EnvPool:
    seed_globals(derive_seed(seed, "envs"))  # for envs that draw from the process-wide streams
    pool = EnvPool(config.env, config.num_envs, derive_seed(seed, "envs"))
    cleanup.callback(pool.close)
    return pool


def build_loop(
    config: Config,
    seed: int,
    pool: EnvPool,
    device: torch.device,
    cleanup: ExitStack,
    initialize: Callable[[Network], None] | None = None,
) -> Loop:
    """`initialize` may replace the network's first weights, before anything copies them."""
    seed_globals(derive_seed(seed, "network"))
    agent = make_agent(config.agent)
    network = build_network(config, pool.spec, agent, device)
    _try_out(agent, network, pool.spec)
    path = Path.choose(config, pool.spec, agent, network)
    path.adapt(network)
    if initialize:
        initialize(network)
    target = _copy_as_target(network) if agent.uses_target_network else network
    acting = _copy_for_acting(network) if overlaps(config, pool.spec, agent, device) else network
    weights, target_weights = Weights(network), None if target is network else Weights(target)
    acting_weights = weights if acting is network else Weights(acting)
    actor = _build_actor(config, seed, pool.spec, path, acting, acting_weights)
    memory = _build_memory(config, seed, pool, agent, network, cleanup)
    if config.buffer.cut and isinstance(memory, Replay):
        actor.on_random = memory.store.mark_random
    gradient = path.gradient(network, weights, target, target_weights)
    path.warm_up(gradient, actor.values)
    streams = _seeded_streams(seed, agent, network, acting)

    heads = [each.head for each in dict.fromkeys([network, target]) if isinstance(each.head, LinearHead)]
    unit = ValueUnit(heads) if heads and heads[0].unit is not None else None
    parts = config.agent, weights, target_weights, gradient, path.optimizer(weights, gradient), unit
    learner: Learner
    beside = None
    if isinstance(memory, Rollout):
        learner = RolloutLearner(memory, agent, stream(seed, "minibatches"), *parts)
    elif acting is network:
        learner = ReplayLearner(memory, *parts)
    else:
        beside = cleanup.enter_context(ThreadPoolExecutor(1)) if _can_run_beside(config, path) else None
        learner = OverlappedLearner(acting_weights, beside, memory, *parts)
    preloading = None
    if config.buffer.preload and isinstance(memory, Replay):
        from dqn_runner.traces.preload import preload

        preloading = partial(preload, config, pool.spec, memory)
    statistics = InputStatistics(network)
    if config.network.normalize is True and not statistics.inputs:
        caution(f"network.normalize has no effect: it standardises vectors, and {config.env.id} observes none.")
    collector = Collector(pool, actor, memory, statistics if statistics.inputs else None, Health(config, agent, actor))
    overlap = "; the envs step beside the updates" if beside else ""
    return Loop(collector, learner, network, streams, preloading, f"{path}{overlap}")


def overlaps(config: Config, spec: Spec, agent: Agent, device: torch.device) -> bool:
    """`auto` does not depend on the path or on the cores, so that neither changes what a run learns from."""
    if config.overlap != "auto":
        return config.overlap
    alone = config.distributed.name == "none" and device.type == "cpu"
    return alone and has_screens(spec) and not (agent.uses_rollouts or config.buffer.recurrent)


def _can_run_beside(config: Config, path: Path) -> bool:
    """Whether the two threads would share nothing. Users' code on both sides might, if only a global random stream."""
    agent, env = path.agent, config.env
    shared = config.network.standardises and any(field.kind == "vector" for field in path.spec.fields)
    acts_as_built_in = path.has_whole_network and readout(agent) and defined_in(agent, "draw_attitude") is Agent
    plays_as_built_in = acts_as_built_in and is_atari(env) and not (env.wrappers or env.train_wrappers)
    learns_as_built_in = config.agent.target is None and config.network.target is None
    pays = path.has_whole_network or config.overlap is True  # PyTorch's layers have a use for every thread
    safe = bool(learns_as_built_in or plays_as_built_in) and not (shared or path.compiled)
    return safe and pays and torch.get_num_threads() > 1


def build_network(config: Config, spec: Spec, agent: Agent, device: torch.device = CPU) -> Network:
    exploration = config.exploration
    core = config.network.core or ("lstm" if config.buffer.recurrent else None)
    layer_norm = config.network.layer_norm or exploration.name == "param_noise"
    dueling = has_built_in_values(agent) if config.network.dueling == "auto" else config.network.dueling
    scaled = config.network.scale_values and outputs_values(agent)
    settings = config.network.model_copy(
        update={"core": core, "layer_norm": layer_norm, "scale_values": scaled, "dueling": dueling}
    )
    noisy = partial(NoisyLinear, sigma=exploration.sigma, stream=Stream())
    linear: Linear = noisy if exploration.name == "noisy" else nn.Linear
    encoder = (
        Encoder(spec.inputs, settings.name, _scaling(settings), layer_norm, settings.text)
        if settings.target is None
        else _own_encoder(settings, spec)
    )
    with naming_own_classes(InputError):
        network = Network(encoder, spec, settings, agent, linear)
    dense = [layer for layer in (*network.dense, *network.head.modules()) if isinstance(layer, nn.Linear)]
    if exploration.name in ("noisy", "param_noise") and not dense:
        raise InputError(
            f"exploration={exploration.name} perturbs dense layers, and the head of {config.agent.target} has no "
            "nn.Linear. Set network.hidden, or choose another exploration."
        )
    if settings.target is None and device.type != "mps":  # where that layout is slow
        encoder.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network.to(device)


def _scaling(settings: NetworkConfig) -> Scaling:
    return "normalize" if settings.standardises else settings.rescale


def _own_encoder(settings: NetworkConfig, spec: Spec) -> CustomEncoder:
    assert settings.target is not None
    make = partial(locate(settings.target, "network._target_"), **settings.arguments)
    try:
        encoder = CustomEncoder(spec.inputs, make, _scaling(settings))
        encoder.width(spec)
    except Exception as error:
        raise cannot_build("network._target_", settings.target, error, "the input's shape and its own keys") from error
    return encoder


def build_values(config: Config, spec: Spec, agent: Agent, network: Network) -> Values:
    return Path.choose(config, spec, agent, network).values(network, Weights(network))


def replay_bytes(config: Config, pool: EnvPool, network: Network) -> float:
    """The size of the full replay. One that cannot work here is refused."""
    per_row = row_bytes(config.buffer, pool.spec, pool.frame(0), network.state_size)
    check_capacity(config, pool.spec, per_row)
    return per_row * config.buffer.capacity


def _try_out(agent: Agent, network: Network, spec: Spec) -> None:
    """What this draws from any stream, it draws before that is seeded or restored."""
    with naming_own_classes(InputError), torch.no_grad():
        check_values(agent, network, spec.num_actions)
        if isinstance(agent, DQN) and agent.config.squash:
            agent.target_needs_squashing(spec.num_actions, network.device, strict=defined_in(agent, "loss") is DQN)


def _seeded_streams(seed: int, agent: Agent, network: Network, acting: Network) -> dict[str, Stream]:
    names = {agent.random_stream: "agent"}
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
    config: Config, seed: int, pool: EnvPool, agent: Agent, network: Network, cleanup: ExitStack
) -> Replay | Rollout:
    check_batch(config, pool.spec, agent.uses_rollouts)
    if agent.uses_rollouts:
        return Rollout(pool.spec, config.num_envs, config.buffer.n_step, config.agent.gamma)
    hindsight = _build_hindsight(config, seed, pool.spec, cleanup)
    replay_bytes(config, pool, network)
    rng = stream(seed, "replay")
    return Replay(config.buffer, pool.spec, config.num_envs, config.agent.gamma, rng, network.state_size, hindsight)


def _build_actor(config: Config, seed: int, spec: Spec, path: Path, network: Network, weights: Weights) -> Actor:
    agent, shape = path.agent, (config.num_envs, spec.num_actions, network.state_size)
    common = epsilon_schedule(config.exploration, spec.is_finite), shape, stream(seed, "exploration")
    if config.exploration.name == "param_noise":
        return ParameterNoiseActor(agent, path.values, *common, network, weights, config.exploration)
    return (SamplingActor if agent.samples_actions else Actor)(agent, path.values(network, weights), *common)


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
