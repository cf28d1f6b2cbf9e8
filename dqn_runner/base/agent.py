"""What an agent is: its settings, the shape of its head, how to read action values from it, and a loss."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import ClassVar

import numpy as np
from torch import Tensor, nn

from dqn_runner.base.batch import Transitions
from dqn_runner.base.stream import Stream
from dqn_runner.config.schema import AgentConfig, Config
from dqn_runner.config.validation import typed_agent

Loss = tuple[Tensor, Tensor] | tuple[Tensor, Tensor, Mapping[str, Tensor | float]]


class Agent(ABC):
    """Subclass it, or one of the built-in agents, and name the class in `agent._target_`."""

    class Settings(AgentConfig):
        """The keys under `agent` that all agents share. Subclass it to declare more, with types and defaults."""

    config: Settings

    adjustable_keys: ClassVar[tuple[str, ...]] = ()  # its own keys that may change when a run is resumed
    unused_keys: ClassVar[tuple[str, ...]] = ()  # keys that its `loss` never reads: typing one gets a warning

    capturable = False  # its methods are pure functions of tensors, so a CUDA graph may replay them. Never inherited

    # For `network.scale_values`: cut the outputs' last axis into this many equal blocks. 2 marks values in the
    # rewards' units whose loss grows as their square, 1 those whose loss grows as they do, and 0 what is no value.
    loss_degrees: tuple[int, ...] = ()

    on_policy = False  # True makes all three choices below as A2C does. Each can also be set by itself.

    def __init__(self, config: AgentConfig) -> None:
        self.config = typed_agent(self.Settings, config)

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
        rows, width = self.head_shape(num_actions)
        return nn.Sequential(nn.Linear(features, rows * width), nn.Unflatten(1, (rows, width)))

    @cached_property
    def random_stream(self) -> Stream:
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

    def rollout_returns(self, steps: Transitions, continues: Tensor) -> Tensor:
        """Optional: the `(time, envs)` targets of a rollout. The loss gets them as `returns`, with no discount left.

        It is called once a rollout, before any update. `steps` has one-step rewards, in the order of time and then of
        env. `continues` is `(time, envs)`: whether the rollout holds the next step of that episode. Without this
        method, `returns` are summed to the end of the rollout or the episode.
        """
        raise NotImplementedError

    def draw_attitude(self, rng: np.random.Generator) -> float:
        """A number to keep for one training episode, such as a risk level or a member of an ensemble."""
        return 0.0

    def training_values(self, outputs: Tensor, attitudes: np.ndarray | Tensor) -> Tensor:
        """The values that training episodes are greedy on, given each row's `draw_attitude`: in a graph, a tensor."""
        return self.q_values(outputs)


def defined_in(agent: Agent, name: str) -> type:
    """The class that an agent takes a method or an attribute from."""
    return next(kind for kind in inspect.getmro(type(agent)) if name in vars(kind))


def value_degrees(agent: Agent) -> tuple[int, ...]:
    """Its `loss_degrees`, unless a subclass has since changed what the outputs mean."""
    declarer = defined_in(agent, "loss_degrees")
    holds = all(issubclass(declarer, defined_in(agent, name)) for name in ("head_shape", "build_head", "q_values"))
    return agent.loss_degrees if holds else ()


def as_shipped(agent: Agent, methods: Iterable[str]) -> bool:
    """A script may have patched a built-in class."""
    found = (getattr(agent, name) for name in methods if hasattr(agent, name))
    return all(getattr(each, "__globals__", {}).get("__name__", "").startswith("dqn_runner.") for each in found)
