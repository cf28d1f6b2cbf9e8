"""The network: encoder, dense layers, an optional recurrent core, head."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from dqn_runner.config.schema import NetworkConfig
from dqn_runner.envs.spec import Spec
from dqn_runner.networks.core import Core
from dqn_runner.networks.encoders import CustomEncoder, Encoder
from dqn_runner.networks.layers import Head, Linear, dense_stack


class Network(nn.Module):
    def __init__(
        self,
        encoder: Encoder | CustomEncoder,
        spec: Spec,
        config: NetworkConfig,
        outputs: tuple[int, int],
        linear: Linear = nn.Linear,
    ) -> None:
        super().__init__()
        self.encoder = encoder
        with torch.no_grad():
            size = encoder.eval()({name: torch.from_numpy(x) for name, x in spec.blank(2).items()}).shape[1]
        self.dense = dense_stack(size, config.hidden, linear, config.layer_norm)
        size = config.hidden[-1] if config.hidden else size
        self.core = Core(config.core, size, config.core_size) if config.core else None
        self.head = Head(config.core_size if config.core else size, *outputs, linear, config.dueling)
        self.train()

    @property
    def state_size(self) -> int:
        return 0 if self.core is None else self.core.state_size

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
                features = self.dense(self.encoder({name: x[:split] for name, x in obs.items()}))
                state = self.core.burn_in(features, burn_in, state)
        features = self.dense(self.encoder({name: x[split:] for name, x in obs.items()}))
        return self._finish(self.core.unroll(features, lengths, state))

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
        return " -> ".join(parts + (["dueling"] if self.head.dueling else []))
