"""The network: encoder, dense layers, an optional recurrent core, head."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from dqn_runner import migrate
from dqn_runner.base.agent import Agent
from dqn_runner.base.batch import Inputs
from dqn_runner.base.layers import Streams
from dqn_runner.base.stream import Stream
from dqn_runner.config.schema import NetworkConfig
from dqn_runner.envs.spec import Spec
from dqn_runner.networks.core import Core
from dqn_runner.networks.encoders import CustomEncoder, Encoder
from dqn_runner.networks.heads import OwnHead, make_head
from dqn_runner.networks.layers import Linear, dense_stack
from dqn_runner.networks.own import AgentModules, held_apart
from dqn_runner.networks.size import Budget

Forward = Callable[[Mapping[str, Tensor], Any], tuple[Tensor, Tensor | None]]
"""`Network.forward`, or a stand-in for it."""


class Network(nn.Module):
    def __init__(
        self,
        encoder: Encoder | CustomEncoder,
        spec: Spec,
        config: NetworkConfig,
        agent: Agent,
        linear: Linear = nn.Linear,
    ) -> None:
        super().__init__()
        self.encoder = encoder
        size = latent = encoder.width(spec)
        budget = Budget()
        self.dense = dense_stack(size, config.hidden, budget.watching(linear), config.layer_norm)
        size = config.hidden[-1] if config.hidden else size
        budget.spend(4 * config.core_size * (size + config.core_size) if config.core else 0)
        self.core = Core(config.core, size, config.core_size) if config.core else None
        self.features = config.core_size if config.core else size
        self.head = make_head(agent, self.features, spec.num_actions, linear, budget, config)
        self.input_shape, self.num_actions = encoder.input_shape, spec.num_actions
        self.latent_shape = encoder.map_shape or (1, 1, latent)  # height, width and channels, flattened
        self.agent_modules: AgentModules | None = None
        self.train()
        for frozen in (each for part in self._users_parts() for each in part.frozen):
            frozen.eval()

    def adopt(self, agent: Agent) -> None:
        """Set the agent up, and take in the modules that it keeps."""
        agent.setup(self)
        if parts := held_apart(agent, self):
            self.agent_modules = AgentModules(parts)

    def start_as_xavier(self) -> None:
        for layer in self.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d):
                for name, parameter in layer.named_parameters():
                    if parameter.requires_grad and "sigma" not in name:
                        (nn.init.xavier_uniform_ if parameter.ndim > 1 else nn.init.zeros_)(parameter)

    def scale_outputs(self, gain: float) -> None:
        """Multiply the output layer's weights and bias: the last trained matrix's, or that of each dueling stream."""
        streams = [each for part in self.head.modules() if isinstance(part, Streams) for each in part.children()]
        for part in streams or [nn.ModuleList([self.encoder, self.dense, self.head])]:
            for name, parameter in reversed(list(part.named_parameters())):
                if parameter.requires_grad and "sigma" not in name:
                    parameter.detach().mul_(gain)
                    if parameter.ndim > 1 and "bias" not in name:
                        break

    @property
    def state_size(self) -> int:
        return 0 if self.core is None else self.core.state_size

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def load_state_dict(self, state_dict: Mapping[str, Any], *options: Any, **named: Any) -> Any:
        return super().load_state_dict(migrate.weights(state_dict, self.state_dict()), *options, **named)

    def streams(self) -> Iterator[tuple[str, Stream]]:
        """The random streams that its modules hold, by the module's name."""
        for name, module in self.named_modules():
            yield from ((f"{name}.{key}", value) for key, value in vars(module).items() if isinstance(value, Stream))

    def resting_modules(self) -> list[nn.Module]:
        """Users' modules, whose dropout and batch norm rest outside updates. One that holds a stream keeps drawing."""
        modules = (module for part in self._users_parts() for module in part.modules() if module.training)
        return [module for module in modules if not any(isinstance(value, Stream) for value in vars(module).values())]

    def _users_parts(self) -> list[CustomEncoder | OwnHead | AgentModules]:
        return [part for part in self.children() if isinstance(part, CustomEncoder | OwnHead | AgentModules)]

    def features_of(self, inputs: Inputs) -> Tensor:
        """What the head gets, for observations in the form that `encoder.as_inputs` gives."""
        return self.dense(self.encoder.on_inputs(inputs)).float()

    def on_latent(self, latent: Tensor) -> Tensor:
        """The outputs, from the encoder's. It is for networks with no core."""
        return self._finish(self.dense(latent))

    def projection(self, latent: Tensor) -> Tensor:
        first: Any = self.dense[0]
        return nn.functional.linear(latent, first.weight, first.bias).float()

    def on_inputs(self, inputs: Inputs) -> Tensor:
        return self._finish(self.features_of(inputs))

    def forward(self, obs: Mapping[str, Tensor], state: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        """Outputs of `(batch, actions, width)` for one step, and the next recurrent state."""
        features = self.dense(self.encoder(obs))
        if self.core is not None:
            features, state = self.core(features, state)
        return self._finish(features), state

    def unroll(self, obs: Mapping[str, Tensor], state: Tensor, burn_in: Tensor, lengths: Tensor) -> Tensor:
        """Outputs along sequences, after a burn-in without gradient. `obs` has all burn-ins, then all main parts."""
        assert self.core is not None
        if split := int(burn_in.sum()):
            with torch.no_grad():
                state = self.core.burn_in(self._encode(obs, slice(split)), burn_in, state)
        return self._finish(self.core.unroll(self._encode(obs, slice(split, None)), lengths, state))

    def unroll_grid(self, obs: Mapping[str, Tensor], state: Tensor, burning: Tensor) -> Tensor:
        """`unroll` on padded sequences. `burning` says which steps of each burn-in are real."""
        assert self.core is not None
        if split := burning.numel():
            with torch.no_grad():
                features = self._encode(obs, slice(split)).unflatten(0, burning.shape)
                state = self.core.burn_in_grid(features, burning, state)
        features = self._encode(obs, slice(split, None)).unflatten(0, (len(state), -1))
        return self._finish(self.core.unroll_grid(features, state))

    def _encode(self, obs: Mapping[str, Tensor], rows: slice) -> Tensor:
        return self.dense(self.encoder({name: x[rows] for name, x in obs.items()}))

    def _finish(self, features: Tensor) -> Tensor:
        if not torch.is_autocast_enabled(features.device.type):
            return self.head(features)
        with torch.autocast(features.device.type, enabled=False):  # bfloat16 cannot tell close values apart
            return self.head(features.float())

    def describe(self) -> str:
        widths = [str(layer.out_features) for layer in self.dense if isinstance(layer, nn.Linear)]
        parts = [self.encoder.describe()]
        parts += [f"dense {'-'.join(widths)}"] if widths else []
        parts += [f"{type(self.core.rnn).__name__} {self.core.rnn.hidden_size}"] if self.core is not None else []
        parts += [type(self.head.module).__name__] if isinstance(self.head, OwnHead) else []
        return " -> ".join(parts + (["dueling"] if self.head.dueling else []))
