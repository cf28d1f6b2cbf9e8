"""Stand-ins for `TorchValues` and `Autograd`, over a `KernelNetwork`."""

from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from itertools import cycle
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dqn_runner.base.agent import Agent, has_hook
from dqn_runner.base.batch import Inputs
from dqn_runner.envs.spec import ACTION_MASK, Observations
from dqn_runner.kernels.agents import LOSSES, NO_MASK, Readout, Steps, readout
from dqn_runner.kernels.augment import shifted
from dqn_runner.kernels.losses import best_actions, weighted_means
from dqn_runner.kernels.network import KernelNetwork, left_to_pytorch
from dqn_runner.learning import transitions
from dqn_runner.learning.gradient import Autograd, Update
from dqn_runner.learning.transitions import Networks
from dqn_runner.learning.values import Values
from dqn_runner.networks.network import Network
from dqn_runner.networks.weights import Weights
from dqn_runner.replay.batch import Batch, under
from dqn_runner.system.compiling import bound


class KernelValues(Values):
    def __init__(self, network: KernelNetwork, readout: Readout) -> None:
        assert network.encoder is not None
        self._network, self._prepare, self._readout = network, network.encoder.prepare, readout
        self._obs: Observations | None = None

    def __call__(self, obs: Observations, state: np.ndarray, contexts: np.ndarray | None = None) -> np.ndarray:
        return self._readout(self._network.outputs(self._prepare(obs)))

    def greedy(self, obs: Observations, state: np.ndarray, contexts: np.ndarray) -> np.ndarray:
        """Envs update `obs` in place. So views and calls are made once, as each costs as much as a small layer."""
        if obs is not self._obs:
            self._bind(obs)
        for call in self._calls:
            call()
        return self._actions

    def _bind(self, obs: Observations) -> None:
        network, x, first = self._network, self._prepare(obs), next(iter(obs.values()))
        outputs, actions = network.blank_outputs(len(first)), np.zeros(len(first), np.int64)
        self._obs, self._actions, mask = obs, actions, obs.get(ACTION_MASK, NO_MASK)
        is_view = isinstance(x, np.ndarray) and np.may_share_memory(x, first)
        forward = network.bind(x, outputs) if is_view else lambda: network.outputs(self._prepare(obs), outputs)
        q, read = self._readout.bind(outputs)
        self._calls: list[Callable[[], Any]] = [forward, *read, bound(best_actions, q, mask, actions)]


class KernelSteps(transitions.Steps):
    """A batch for a loss in PyTorch. Even its tensors are made only when they are read."""

    def __init__(
        self, networks: Networks, kernels: Mapping[Network, KernelNetwork], batch: Batch[np.ndarray], step: int
    ) -> None:
        self._networks, self._kernels, self._arrays, self._step = networks, kernels, batch, step
        self.actions = torch.from_numpy(batch.actions.astype(np.int64))
        self.returns, self.discounts = torch.from_numpy(batch.returns), torch.from_numpy(batch.discounts)
        self._now, self._next = slice(size := len(batch.actions)), slice(size, None)
        self._prepared: dict[bool, Any] = {}
        self.mask = self.next_mask = None
        if ACTION_MASK in batch.obs:
            self.mask, self.next_mask = torch.from_numpy(batch.obs[ACTION_MASK][:, 0]).split(size)
        # Of the pass with a gradient: a PyTorch encoder's features, the kernels' outputs, and what they kept.
        self.features: Tensor | None = None
        self.leaf: Tensor | None = None
        self.kept: Any = None
        self.ran_modules = False

    @cached_property
    def step(self) -> Tensor:  # type: ignore[override]
        return torch.tensor(self._step)

    def _stored(self, places: Any) -> dict[str, Tensor]:
        return {name: torch.from_numpy(x[places]) for name, x in self._arrays.obs.items()}

    def _run(self, network: Network, next: bool, gradient: bool = False) -> Tensor:
        kernels, rows = self._kernels[network], self._next if next else self._now
        if kernels.encoder is None:
            with torch.set_grad_enabled(gradient):
                features = network.encoder(self._stored(rows)).float()
            x, self.features = features.detach().contiguous().numpy(), features if gradient else self.features
        elif (x := self._prepared.get(next)) is None:
            x = self._prepared[next] = kernels.prepare(self._arrays.obs, rows)
        if not gradient:
            return kernels.finish(torch.from_numpy(kernels.outputs(x)))
        outputs, self.kept = kernels.forward(x)
        self.leaf = torch.from_numpy(outputs).requires_grad_()
        with torch.enable_grad():
            return kernels.finish(self.leaf.clone(), True)  # a loss may change its outputs in place, but not a leaf

    def _columns(self, prefix: str) -> dict[str, Tensor]:
        return {name: torch.from_numpy(array) for name, array in under(prefix, self._arrays.columns).items()}

    def _call(self, name: str, network: Callable[[Any], Tensor], inputs: Inputs, gradient: bool) -> Tensor:
        self.ran_modules = self.ran_modules or gradient
        return super()._call(name, network, inputs, gradient)


class KernelAutograd(Autograd):
    """Any loss. It runs as it is written, on each update, and autograd goes back only as far as the kernels."""

    def __init__(
        self, agent: Agent, online: KernelNetwork, target: KernelNetwork, weights: Weights, prioritized: bool
    ) -> None:
        super().__init__(agent, online.network, target.network, weights, prioritized)
        self._kernels, self._readout = {each.network: each for each in (online, target)}, readout(agent)
        self._online, online.gradient = online, self.flat.numpy()
        self._has_modules = bool(left_to_pytorch(online.network)) or has_hook(agent, "setup")
        self._has_modules |= online.network.agent_modules is not None

    def warm_up(self, obs: Observations) -> None:
        one, ones = torch.ones(1, requires_grad=True), np.ones(1, np.float32)
        torch.autograd.grad(one, one, one.detach())  # the first such call imports SymPy
        weighted_means(ones, ones, ones[None], np.zeros(1, np.int32), ones.copy())
        if self._online.encoder is not None:
            outputs, tape = self._online.forward(self._online.prepare(obs))
            self._online.backward(tape, outputs)

    def transitions(self, batch: Batch[np.ndarray], step: int) -> KernelSteps:
        return KernelSteps(self.networks, self._kernels, batch, step)

    def __call__(self, batch: Batch[np.ndarray], step: int) -> Update:
        """As `Autograd`, with all but the agent's own code outside PyTorch, whose operations cost more."""
        steps, size = self.transitions(batch, step), len(batch.actions)
        losses, errors, metrics = self._checked_loss(steps, size)
        if not losses.ndim or losses.dtype is not torch.float32:
            losses = losses.float().expand(size)
        outputs = steps.outputs.detach()
        q = self._readout(outputs.numpy()) if self._readout else self.agent.q_values(outputs).float().numpy()
        each, shares = np.ascontiguousarray(losses.detach().numpy()), np.empty(size, np.float32)
        loss, value = weighted_means(each, batch.weights, np.ascontiguousarray(q), batch.actions, shares)
        with self._blaming(losses):
            self._backward(losses, torch.from_numpy(shares), steps)
        return loss, value, errors, {name: float(metric) for name, metric in metrics.items()}

    def _backward(self, losses: Tensor, shares: Tensor, steps: KernelSteps) -> None:
        """Parameters get a gradient from autograd in a part that is in PyTorch, or that the loss runs itself."""
        assert steps.leaf is not None
        encodes = steps.features is not None and steps.features.requires_grad
        wanted = [steps.leaf, *(self._parameters if self._has_modules or steps.ran_modules else ())]
        delta, *found = torch.autograd.grad(losses, wanted, shares, encodes, allow_unused=True)
        if found or delta is None:
            self._online.gradient.fill(0)
        if delta is not None:
            at_features = self._online.backward(steps.kept, delta.contiguous().numpy())
            if steps.features is not None and encodes:
                found += torch.autograd.grad(
                    steps.features, self._parameters, torch.from_numpy(at_features), allow_unused=True
                )
        for view, gradient in zip(cycle(self._views), found):
            if gradient is not None:
                view.add_(gradient)


class KernelGradient(KernelAutograd):
    """A built-in loss, with no PyTorch at all."""

    def __init__(
        self,
        agent: Agent,
        online: KernelNetwork,
        target: KernelNetwork,
        weights: Weights,
        prioritized: bool,
        images: Collection[str] = (),
    ) -> None:
        """`images` are augmented."""
        super().__init__(agent, online, target, weights, prioritized)
        self._rule, self._images = LOSSES[type(agent)](agent, online, target), images
        self._begun: dict[int, Steps] = {}

    def transitions(self, batch: Batch[np.ndarray], step: int) -> KernelSteps:
        return super().transitions(self._augmented(batch), step)

    def _augmented(self, batch: Batch[np.ndarray]) -> Batch[np.ndarray]:
        if not self._images:
            return batch
        stream = self.agent.augment_stream
        return batch._replace(obs={k: shifted(x, stream) if k in self._images else x for k, x in batch.obs.items()})

    def begin(self, batch: Batch[np.ndarray], busy: Callable[[], bool]) -> None:
        rule = self._rule
        if busy() and not self._images:  # shifts must be drawn in order
            self._begun[id(batch.obs)] = steps = Steps(batch, self._online, rule.bootstraps)
            if busy() and rule.bootstraps and rule.target is not rule.online and not rule.target.stream:
                rule.next_outputs(steps)

    def __call__(self, batch: Batch[np.ndarray], step: int) -> Update:
        online, rule, batch = self._online, self._rule, self._augmented(batch)
        steps = self._begun.pop(id(batch.obs), None) or Steps(batch, online, rule.bootstraps)
        arguments = rule.arguments(steps)
        outputs, kept = online.forward(steps.now)
        errors, delta = np.empty(len(outputs), np.float32), np.zeros(outputs.shape, np.float32)
        loss, q = rule.kernel(errors, delta, outputs, batch.actions, batch.weights, *arguments)
        online.backward(kept, delta)
        return loss, q, errors, {}
