"""The recurrent core. Its state is one flat vector for each sequence, and sequences' lengths stay on the host."""

import warnings
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence

from dqn_runner.base.stream import to_device

# All weights live in one buffer of ours, so cuDNN copies a recurrent layer's into its own layout on each call.
warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous chunk")


def run_rnn(rnn: nn.RNNBase, inputs: Any, state: Any = None) -> Any:
    """Under autocast, cuDNN computes in float16 whatever was asked for, and gradients underflow without a scaler."""
    if not torch.is_autocast_enabled("cuda"):
        return rnn(inputs, state)
    with torch.autocast("cuda", enabled=False):
        return rnn(inputs.float(), state)


class Core(nn.Module):
    def __init__(self, kind: str, inputs: int, size: int) -> None:
        super().__init__()
        self.rnn = (nn.LSTM if kind == "lstm" else nn.GRU)(inputs, size, batch_first=True)
        self.state_size = 2 * size if kind == "lstm" else size

    def forward(self, features: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """One step."""
        outputs, after = run_rnn(self.rnn, features[:, None], self._split(state))
        return outputs[:, 0], self._join(after)

    def burn_in(self, features: Tensor, lengths: Tensor, state: Tensor) -> Tensor:
        """The state after each sequence. `features` holds the sequences one after another; some may be empty."""
        padded, _ = _pad(features, lengths)
        longest_first, order = lengths.clamp(min=1).sort(descending=True, stable=True)
        there, back, used = (to_device(x.numpy(), state.device) for x in (order, order.argsort(), lengths > 0))
        packed = pack_padded_sequence(padded[there], longest_first, batch_first=True)
        _, after = run_rnn(self.rnn, packed, self._split(state[there]))
        return torch.where(used[:, None], self._join(after)[back], state)

    def unroll(self, features: Tensor, lengths: Tensor, state: Tensor) -> Tensor:
        """The output at every step, laid out like `features`."""
        padded, places = _pad(features, lengths)
        return self.unroll_grid(padded, state).index_select(0, places)

    def burn_in_grid(self, features: Tensor, real: Tensor, state: Tensor) -> Tensor:
        """`burn_in` on `(sequences, time, size)`, with no shape that depends on which of those steps are `real`."""
        for t in range(features.shape[1]):
            state = torch.where(real[:, t, None], self(features[:, t], state)[1], state)
        return state

    def unroll_grid(self, features: Tensor, state: Tensor) -> Tensor:
        return run_rnn(self.rnn, features, self._split(state))[0].flatten(0, 1)

    def _split(self, state: Tensor) -> Tensor | tuple[Tensor, ...]:
        parts = [part[None].clone() for part in state.split(self.rnn.hidden_size, dim=1)]
        return parts[0] if len(parts) == 1 else tuple(parts)

    def _join(self, state: Tensor | tuple[Tensor, ...]) -> Tensor:
        return torch.cat(state, dim=2)[0] if isinstance(state, tuple) else state[0]


def _pad(features: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """Sequences side by side with zeros after their ends, and each feature's place in that grid."""
    real = torch.arange(int(lengths.max())) < lengths[:, None]
    places = to_device(real.flatten().nonzero()[:, 0].numpy(), features.device)
    padded = features.new_zeros(real.numel(), features.shape[1]).index_copy(0, places, features)
    return padded.view(*real.shape, -1), places
