"""What computes a run's updates and actions, and why: the CPU's kernels, CUDA graphs or PyTorch itself."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from dqn_runner.base.agent import Agent
from dqn_runner.config.schema import Config
from dqn_runner.envs.spec import Spec
from dqn_runner.graphs.declared import undeclared
from dqn_runner.graphs.learning import GraphedUpdater, GraphedValues
from dqn_runner.kernels.agents import has_loss_kernel, readout
from dqn_runner.kernels.learning import KernelAutograd, KernelGradient, KernelValues
from dqn_runner.kernels.modules import accelerate
from dqn_runner.kernels.network import KernelNetwork, left_to_pytorch
from dqn_runner.kernels.optimizer import KernelOptimizer
from dqn_runner.learning.device import use_amp
from dqn_runner.learning.frames import DeviceFrames
from dqn_runner.learning.gradient import Autograd
from dqn_runner.learning.optimizer import Optimizer
from dqn_runner.learning.own_optimizer import OwnOptimizer
from dqn_runner.learning.parts import build_own
from dqn_runner.learning.updater import Updater
from dqn_runner.learning.values import TorchValues, Values
from dqn_runner.networks.network import Network
from dqn_runner.networks.weights import Weights
from dqn_runner.replay.batch import Batch
from dqn_runner.replay.buffer import Layout
from dqn_runner.system.targets import class_name

# A kernel uses one core. With this many threads, on a network with this many weights, PyTorch should overtake it.
MANY_THREADS, MANY_WEIGHTS = 6, 1_000_000


class Backend(NamedTuple):
    config: Config
    spec: Spec
    agent: Agent
    on_cpu: bool  # with kernels allowed
    obstacle: str | None  # what keeps the whole network in PyTorch
    in_pytorch: list[str]  # otherwise, the parts that stay there
    compiled: bool  # by `torch.compile`
    graphs: bool

    @classmethod
    def choose(cls, config: Config, spec: Spec, agent: Agent, network: Network) -> "Backend":
        device, parts, threads = network.device, left_to_pytorch(network), torch.get_num_threads()
        on_cpu, pictures = device.type == "cpu", any(field.kind == "image" for field in spec.fields)
        # Sequences and text change shape, and would be compiled again each time. On a CPU, pictures have faster paths.
        fixed_shapes = not config.buffer.recurrent and all(field.kind != "text" for field in spec.fields)
        compiles = config.compile is True and fixed_shapes and not (on_cpu and pictures)
        large = sum(parameter.numel() for parameter in network.parameters()) >= MANY_WEIGHTS
        on_cuda, unsaid = device.type == "cuda", undeclared(agent, network)
        shifts_in_part = config.agent.augment == "shift" and (bool(parts) or not has_loss_kernel(agent))
        obstacles = {
            "compile=false": config.compile is False,
            f"no CUDA graph replays {' or '.join(unsaid)}, without capturable = True": on_cuda and bool(unsaid),
            f"the kernels are for CPUs, and the device is {device}": not on_cpu,
            "no kernel computes a recurrent core": network.core is not None,
            "agent.augment needs kernels for all of the network and the loss, or for none": shifts_in_part,
            "amp asks for bfloat16": config.amp is True or (pictures and use_amp(config.amp, device)),
            f"a network this large can use {threads} threads": large and threads >= MANY_THREADS,
            f"no kernel computes {' or '.join(parts)}": compiles and bool(parts),
        }
        obstacle = next((reason for reason, holds in obstacles.items() if holds), None)
        allowed = on_cpu and config.compile is not False
        graphs = on_cuda and config.compile is not False and not unsaid
        return cls(config, spec, agent, allowed, obstacle, parts, compiles and obstacle is not None, graphs)

    @property
    def has_whole_network(self) -> bool:
        return not (self.obstacle or self.in_pytorch)

    @property
    def has_loss(self) -> bool:
        return self.has_whole_network and has_loss_kernel(self.agent)

    def __str__(self) -> str:
        if self.graphs:
            if target := self.config.optimizer.target:
                return f"a CUDA graph for acting, and plain PyTorch for the updates: no graph replays {target}"
            inside = " (with torch.compile inside)" * self.compiled
            return f"CUDA graphs for the updates{inside} and for acting, the fast one"
        if self.obstacle:
            return (
                f"{'PyTorch with torch.compile' if self.compiled else 'plain PyTorch, the slow one'}: {self.obstacle}"
            )
        if self.in_pytorch:
            return f"kernels for the dense layers, and slower PyTorch for the loss and {' and '.join(self.in_pytorch)}"
        if self.has_loss:
            return "kernels for the network and the loss, the fast one"
        return f"kernels for the network, and autograd for the loss of {class_name(self.agent)}"

    def adapt(self, network: Network) -> None:
        """Swap in faster modules, for whatever PyTorch will run."""
        if self.on_cpu and not self.compiled:
            accelerate(network, self.config.agent.augment != "shift")

    def values(self, network: Network, weights: Weights) -> Values:
        if self.obstacle:
            return (GraphedValues if self.graphs else TorchValues)(self.agent, network)
        kernels = KernelNetwork(network, weights)
        if not self.in_pytorch and (read := readout(self.agent)):
            return KernelValues(kernels, read)
        return TorchValues(self.agent, network, kernels)

    def gradient(
        self,
        online: Network,
        weights: Weights,
        target: Network,
        target_weights: Weights | None,
        frames: DeviceFrames | None = None,
    ) -> Autograd:
        config = self.config
        images = [each.name for each in self.spec.fields if each.kind == "image" and config.agent.augment == "shift"]
        if self.obstacle:
            amp = use_amp(config.amp, online.device)
            options = config.buffer.reads_errors, amp, self.compiled, frames, images
            return Autograd(self.agent, online, target, weights, *options)
        kernels = KernelNetwork(online, weights)
        both = kernels, KernelNetwork(target, target_weights) if target_weights else kernels
        if self.has_loss:
            return KernelGradient(self.agent, *both, weights, config.buffer.reads_errors, images)
        return KernelAutograd(self.agent, *both, weights, config.buffer.reads_errors)

    def updater(self, weights: Weights, gradient: Autograd) -> Updater:
        config, kind = self.config, KernelOptimizer if self.on_cpu else Optimizer
        settings = config.optimizer, config.agent.max_grad_norm
        if config.optimizer.target:
            make = partial(build_own, config.optimizer, "optimizer", torch.optim.Optimizer)
            optimizer: Optimizer = OwnOptimizer(*settings, weights, gradient.flat, make)
        elif not config.optimizer.decay_vectors:
            decayed = torch.zeros_like(weights.flat)
            for view in weights.views(decayed):
                view.fill_(view.ndim > 1)
            optimizer = Optimizer(*settings, weights.flat, gradient.flat, decayed)
        else:
            optimizer = kind(*settings, weights.flat, gradient.flat)
        name = "torch_compile" if self.compiled else "torch" if self.obstacle else "kernels"
        if not self.graphs or config.optimizer.target:
            return Updater(gradient, optimizer, name)
        layout = Layout.of(config.buffer, self.spec)
        if self.agent.uses_rollouts:
            size = -(-config.num_envs * config.buffer.n_step // self.agent.rollout_passes()[1])
        else:
            size = config.agent.batch_size * layout.length
        return GraphedUpdater(gradient, optimizer, name, size, layout)

    def warm_up(self, gradient: Autograd, values: Values | None) -> None:
        """Compile or load the kernels, so that it is no part of the training time. This draws noise."""
        if isinstance(values, KernelValues):
            values.greedy(self.spec.blank(1), np.zeros(0), np.zeros(0))
        if isinstance(gradient, KernelGradient):
            ones = np.ones(1, np.float32)
            gradient(Batch(self.spec.blank(2), np.zeros(1, np.int32), ones, ones, ones), 0)
        elif isinstance(gradient, KernelAutograd):
            gradient.warm_up(self.spec.blank(1))
