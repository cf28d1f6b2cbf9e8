"""From a config to objects. This is the one place that builds them, users' own classes too."""

import copy
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import torch
from torch import nn

from dqn_runner.agents.a2c import A2C
from dqn_runner.agents.c51 import C51
from dqn_runner.agents.cvar import CVaR
from dqn_runner.agents.dqn import DQN
from dqn_runner.agents.qr import QR
from dqn_runner.base.agent import Agent
from dqn_runner.config.checks import check_on_policy
from dqn_runner.config.schema import Config
from dqn_runner.envs.goals import goal_functions
from dqn_runner.envs.pool import EnvPool
from dqn_runner.envs.spaces import tokenize
from dqn_runner.envs.spec import MISSION, Spec
from dqn_runner.errors import InputError
from dqn_runner.kernels import mlp
from dqn_runner.kernels.adam import KernelAdam
from dqn_runner.kernels.layers import accelerate
from dqn_runner.learning.actors import Actor, ParameterNoiseActor, SamplingActor
from dqn_runner.learning.describer import LearnedDescriber
from dqn_runner.learning.device import use_amp
from dqn_runner.learning.gradient import Autograd, Gradient
from dqn_runner.learning.learners import Learner, OffPolicyLearner, OnPolicyLearner
from dqn_runner.learning.loop import Loop
from dqn_runner.learning.optimizer import Optimizer
from dqn_runner.learning.schedules import epsilon_schedule
from dqn_runner.learning.values import TorchValues, Values
from dqn_runner.networks.encoders import CustomEncoder, Encoder
from dqn_runner.networks.layers import Linear, NoisyLinear
from dqn_runner.networks.network import Network
from dqn_runner.networks.weights import Weights
from dqn_runner.replay.buffer import Replay
from dqn_runner.replay.hindsight import EnvDescriber, GoalHindsight, Hindsight, MissionHindsight
from dqn_runner.replay.memory import check_capacity, row_bytes
from dqn_runner.replay.rollout import Rollout
from dqn_runner.replay.store import Store
from dqn_runner.system.seeding import derive_seed, seed_globals, stream
from dqn_runner.system.targets import locate

AGENTS: dict[str, type[Agent]] = {"dqn": DQN, "c51": C51, "qr": QR, "cvar": CVaR, "a2c": A2C}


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
    agent = build_agent(config)
    network = build_network(config, pool.spec, agent).to(device)
    if config.compile == "auto" and device.type == "cpu":
        accelerate(network)
    if initialize:
        initialize(network)
    learner = _build_learner(config, seed, pool, agent, network, cleanup)
    if config.buffer.preload and isinstance(learner.memory, Replay):
        from dqn_runner.traces.preload import preload

        return Loop(pool, learner, network, partial(preload, config, pool.spec, learner.memory))
    return Loop(pool, learner, network)


def build_agent(config: Config) -> Agent:
    settings = config.agent
    if settings.target is None:
        return AGENTS[settings.name](settings)
    make = locate(settings.target, "agent._target_")
    if not (isinstance(make, type) and issubclass(make, Agent)):
        raise InputError(f"agent._target_={settings.target} must subclass dqn_runner.extend.Agent, or one such as DQN.")
    try:
        return make(settings, **settings.arguments)
    except Exception as error:
        raise _cannot_build("agent", settings.target, error, "the agent's config and its own keys") from error


def build_network(config: Config, spec: Spec, agent: Agent) -> Network:
    exploration = config.exploration
    core = config.network.core or ("lstm" if config.buffer.recurrent else None)
    layer_norm = config.network.layer_norm or exploration.name == "param_noise"
    settings = config.network.model_copy(update={"core": core, "layer_norm": layer_norm})
    linear: Linear = partial(NoisyLinear, sigma=exploration.sigma) if exploration.name == "noisy" else nn.Linear
    finish = partial(Network, spec=spec, config=settings, outputs=agent.head_shape(spec.num_actions), linear=linear)
    if settings.target is None:
        network = finish(Encoder(spec.inputs, settings.name, settings.rescale, layer_norm))
        return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    make = partial(locate(settings.target, "network._target_"), **settings.arguments)
    try:
        return finish(CustomEncoder(spec.inputs, make, settings.rescale))
    except Exception as error:
        raise _cannot_build("network", settings.target, error, "the input's shape and its own keys") from error


def build_values(config: Config, agent: Agent, network: Network, weights: Weights) -> Values:
    if _kernels(config, weights) and mlp.supports(agent, network):
        return mlp.KernelValues(network, weights, config.network.rescale)
    return TorchValues(agent, network)


def replay_bytes(config: Config, pool: EnvPool, network: Network) -> float:
    """The size of the full replay. One that cannot work here is refused."""
    per_row = row_bytes(config.buffer, pool.spec, pool.frames[0], network.state_size)
    check_capacity(config.buffer, pool.spec, config.num_envs, per_row)
    return per_row * config.buffer.capacity


def _build_learner(
    config: Config, seed: int, pool: EnvPool, agent: Agent, network: Network, cleanup: ExitStack
) -> Learner:
    target = network if agent.on_policy else copy.deepcopy(network)
    if not agent.on_policy:
        target.encoder.eval()  # a user's dropout or batch norm must not shake the targets
    weights = Weights(network)
    target_weights = weights if agent.on_policy else Weights(target)
    gradient = _build_gradient(config, agent, network, weights, target, target_weights)
    adam = _kernels(config, weights) and config.optimizer.name in ("adam", "adamw")
    make_optimizer = KernelAdam if adam else Optimizer
    optimizer = make_optimizer(config.optimizer, config.agent.max_grad_norm, weights.flat, gradient.flat)
    parts = _build_actor(config, seed, pool.spec, agent, network, weights), weights, gradient, optimizer
    if agent.on_policy:
        check_on_policy(config)
        return OnPolicyLearner(*parts, Rollout(pool.spec, config.num_envs, config.buffer.n_step, config.agent.gamma))
    hindsight = _build_hindsight(config, seed, pool.spec, cleanup)
    replay_bytes(config, pool, network)
    rng = stream(seed, "replay")
    replay = Replay(config.buffer, pool.spec, config.num_envs, config.agent.gamma, rng, network.state_size, hindsight)
    return OffPolicyLearner(*parts, replay, target_weights, config.agent)


def _build_gradient(
    config: Config, agent: Agent, network: Network, weights: Weights, target: Network, target_weights: Weights
) -> Gradient:
    if _kernels(config, weights) and config.amp is not True and mlp.supports(agent, network):
        return mlp.KernelGradient(agent, network, weights, target_weights, config.network.rescale)
    # Sequences and text change shape from batch to batch, and would be compiled again each time.
    fixed_shapes = network.core is None and not (
        isinstance(network.encoder, Encoder) and "gru" in network.encoder.choices
    )
    amp = use_amp(config.amp, weights.flat.device)
    return Autograd(agent, network, target, weights, amp, compile=config.compile is True and fixed_shapes)


def _build_actor(config: Config, seed: int, spec: Spec, agent: Agent, network: Network, weights: Weights) -> Actor:
    shape = config.num_envs, spec.num_actions, network.state_size
    common = epsilon_schedule(config.exploration), shape, stream(seed, "exploration")
    if config.exploration.name == "param_noise":
        return ParameterNoiseActor(agent, partial(TorchValues, agent), *common, network, weights, config.exploration)
    return (SamplingActor if agent.on_policy else Actor)(agent, build_values(config, agent, network, weights), *common)


def _build_hindsight(config: Config, seed: int, spec: Spec, cleanup: ExitStack) -> Callable[[Store], Hindsight] | None:
    buffer = config.buffer
    if not (buffer.her or buffer.learned_her):
        return None
    if buffer.her and spec.has_goals:
        goals = goal_functions(config.env, spec)
        cleanup.callback(goals.close)
        return lambda store: GoalHindsight(store, buffer.hindsight, goals.reward, goals.terminated)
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


def _kernels(config: Config, weights: Weights) -> bool:
    return config.compile is not False and weights.flat.device.type == "cpu"


def _cannot_build(group: str, target: str, error: Exception, arguments: str) -> InputError:
    return InputError(
        f"{group}._target_={target} cannot be built ({type(error).__name__}: {error}). "
        f"It is called with {arguments}; see docs/extending.md."
    )
