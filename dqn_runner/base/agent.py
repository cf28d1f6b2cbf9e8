"""What an agent is: its settings, the shape of its head, how to read action values from it, and a loss."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from torch import Tensor, nn

from dqn_runner.base.batch import Transitions
from dqn_runner.base.layers import Streams
from dqn_runner.base.resets import annealed
from dqn_runner.base.stream import Stream
from dqn_runner.config.schema import AgentConfig, Config
from dqn_runner.config.validation import typed_agent

Loss = tuple[Tensor, Tensor] | tuple[Tensor, Tensor, Mapping[str, Tensor | float]]


class Agent(ABC):
    """Subclass it, or one of the built-in agents, and name the class in `agent._target_`."""

    class Settings(AgentConfig):
        """The keys under `agent` that all agents share. Subclass it to declare more, with types and defaults."""

    config: Settings
    _as_written: ClassVar[dict[str, Any]]

    adjustable_keys: ClassVar[tuple[str, ...]] = ()  # its own keys that may change when a run is resumed
    unused_keys: ClassVar[tuple[str, ...]] = ()  # keys that its `loss` never reads: typing one gets a warning

    capturable = False  # its methods are pure functions of tensors, so a CUDA graph may replay them. Never inherited

    # For `network.scale_values`: cut the outputs' last axis into this many equal blocks. 2 marks values in the
    # rewards' units whose loss grows as their square, 1 those whose loss grows as they do, and 0 what is no value.
    loss_degrees: tuple[int, ...] = ()

    dueling = False  # its head has a row of values for each action, so `network.dueling=auto` may split them

    optimistic = False  # its values are meant to lie beyond any return at first, which is then no sign of trouble

    zero_sum = True  # the opponent's return is the negative of its own, so it can learn a two-player game

    keeps_demos = False  # what `buffer.preload` brings has rings of its own, and is never overwritten

    lookahead = 0  # `batch.window` holds this many steps from each sampled one

    on_policy = False  # True makes all three choices below as A2C does. Each can also be set by itself.

    shrunk_modules: tuple[str, ...] = ()  # its modules that `agent.resets` treats as it does the encoder

    # The run's `buffer.n_step` and `network.dueling_streams`, from `build_head` on.
    n_step, dueling_streams = 1, 0

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls._as_written = dict(vars(cls))

    def __init__(self, config: AgentConfig) -> None:
        self.config = typed_agent(self.Settings, config)

    def setup(self, network: Any) -> None:  # noqa: B027
        """Make modules whose sizes depend on the network's `input_shape`, `features` or `num_actions`.

        An `nn.Module` or `nn.Parameter` kept on the agent, here or in `__init__`, is trained and saved with it.
        """

    @abstractmethod
    def head_shape(self, num_actions: int) -> tuple[int, int]:
        """The shape of the network's outputs for one observation."""

    @abstractmethod
    def q_values(self, outputs: Tensor) -> Tensor:
        """The `(batch, actions)` values that the policy is greedy on."""

    @abstractmethod
    def loss(self, batch: Transitions) -> Loss:
        """Each step's loss, the error that sets its priority and, if it likes, scalars by name to log."""

    def build_head(self, features: int, num_actions: int) -> nn.Module:
        """A module from `(batch, features)` to `(batch, *head_shape)`. Dueling asks it for one more action."""
        (rows, width), hidden = self.head_shape(num_actions), self.dueling_streams
        layers = Streams(features, hidden, rows, width) if hidden else nn.Linear(features, rows * width)
        return nn.Sequential(layers, nn.Unflatten(1, (rows, width)))

    def horizon(self, updates: int) -> tuple[int, float]:
        """The n and the γ of the next batch's returns. n is at most `buffer.n_step`."""
        config = self.config
        return annealed(config, self.n_step, updates) if config.anneal.updates else (self.n_step, config.gamma)

    def pretraining(self) -> int:
        """How many updates to make on `buffer.preload`, before the first step."""
        return 0

    def step_extras(self, rng: np.random.Generator) -> Mapping[str, Any]:
        """Numbers or arrays to store with one env's step. The loss gets them back in `batch.extras`."""
        return {}

    def after_update(self, learner: Any) -> None:  # noqa: B027
        """Called after each gradient step, with a `LearnerView`."""

    def state_dict(self) -> Any:
        """Whatever else it must remember across a resume."""
        return None

    def load_state_dict(self, state: Any) -> None:  # noqa: B027
        pass

    @cached_property
    def random_stream(self) -> Stream:
        return Stream()

    @cached_property
    def augment_stream(self) -> Stream:
        return Stream()

    def check_config(self, config: Config) -> None:  # noqa: B027
        """Raise `InputError` if it cannot work with the run's whole config."""

    @cached_property
    def uses_rollouts(self) -> bool:
        """Learn from the last `buffer.n_step` steps of every env, and keep no replay."""
        return self.on_policy

    @cached_property
    def uses_target_network(self) -> bool:
        """Without one, the online network stands in for it."""
        return not self.on_policy

    @cached_property
    def samples_actions(self) -> bool:
        """Read `q_values` as logits and draw from them, in place of the `exploration` group."""
        return self.on_policy

    def rollout_passes(self) -> tuple[int, int]:
        """How many epochs a rollout is trained on, and the minibatches in each."""
        return 1, 1

    rollout_returns: Any = None
    """A method `(steps, continues)` for a rollout's `(time, envs)` targets, which the loss gets as its whole `returns`.

    It is called once a rollout, before any update. `steps` has one-step rewards, in the order of time and then of env.
    `continues` is `(time, envs)`: whether the rollout holds the next step of that episode. Without it, `returns` are
    summed to the end of the rollout or the episode.
    """

    def draw_attitude(self, rng: np.random.Generator) -> float:
        """A number to keep for one training episode, such as a risk level or a member of an ensemble."""
        return 0.0

    def training_values(self, outputs: Tensor, attitudes: np.ndarray | Tensor) -> Tensor:
        """The values that training episodes are greedy on, given each row's `draw_attitude`: in a graph, a tensor."""
        return self.q_values(outputs)


Agent._as_written = dict(vars(Agent))


def defined_in(agent: Agent, name: str) -> type:
    """The class that an agent takes a method or an attribute from."""
    return next(kind for kind in inspect.getmro(type(agent)) if name in vars(kind))


def has_hook(agent: Agent, *names: str) -> bool:
    """Whether any of these methods is more than `Agent`'s. One that is not need not be called, or waited for."""
    return any(name in vars(agent) or defined_in(agent, name) is not Agent for name in names)


DESCRIBES = {
    "dueling": ("head_shape", "build_head"),
    "loss_degrees": ("head_shape", "build_head"),
    "takes_any_atoms": ("head_shape", "atoms", "q_values", "loss"),
    "unused_keys": ("loss", "target"),
}


def declared(agent: Agent, name: str) -> Any:
    """A declaration is a promise about some methods. A subclass that replaces one of those must make it again."""
    methods = (each for each in DESCRIBES[name] if hasattr(type(agent), each))
    holds = all(issubclass(defined_in(agent, name), defined_in(agent, each)) for each in methods)
    return getattr(agent if holds or name in vars(agent) else Agent, name, False)


def as_shipped(agent: Agent, methods: Iterable[str]) -> bool:
    """A script may have patched a built-in class, or an instance of one."""
    owners = ((name, defined_in(agent, name)) for name in methods if hasattr(type(agent), name))
    return not any(name in vars(agent) or _is_patched(kind, name) for name, kind in owners)


def _is_patched(kind: type, name: str) -> bool:
    return vars(kind)[name] is not vars(kind).get("_as_written", vars(kind)).get(name)
