"""The recurrent core. Its state is one flat vector for each sequence."""

import warnings

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence

# All weights live in one buffer of ours, so cuDNN copies a recurrent layer's into its own layout on each call.
warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous chunk")


class Core(nn.Module):
    def __init__(self, kind: str, inputs: int, size: int) -> None:
        super().__init__()
        self.rnn = (nn.LSTM if kind == "lstm" else nn.GRU)(inputs, size, batch_first=True)
        self.state_size = 2 * size if kind == "lstm" else size

    def forward(self, features: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """One step."""
        outputs, after = self.rnn(features[:, None], self._split(state))
        return outputs[:, 0], self._join(after)

    def burn_in(self, features: Tensor, lengths: Tensor, state: Tensor) -> Tensor:
        """The state after each sequence. `features` holds the sequences one after another; some may be empty."""
        padded, _ = _pad(features, lengths)
        packed = pack_padded_sequence(padded, lengths.clamp(min=1).cpu(), batch_first=True, enforce_sorted=False)
        _, after = self.rnn(packed, self._split(state))
        return torch.where(lengths[:, None] > 0, self._join(after), state)

    def unroll(self, features: Tensor, lengths: Tensor, state: Tensor) -> Tensor:
        """The output at every step, laid out like `features`."""
        padded, places = _pad(features, lengths)
        outputs, _ = self.rnn(padded, self._split(state))
        return outputs.flatten(0, 1).index_select(0, places)

    def _split(self, state: Tensor) -> Tensor | tuple[Tensor, ...]:
        parts = [part[None].clone() for part in state.split(self.rnn.hidden_size, dim=1)]
        return parts[0] if len(parts) == 1 else tuple(parts)

    def _join(self, state: Tensor | tuple[Tensor, ...]) -> Tensor:
        return torch.cat(state, dim=2)[0] if isinstance(state, tuple) else state[0]


def _pad(features: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """Sequences side by side with zeros after their ends, and each feature's place in that grid."""
    real = torch.arange(int(lengths.max()), device=lengths.device) < lengths[:, None]
    places = real.flatten().nonzero()[:, 0]
    padded = features.new_zeros(real.numel(), features.shape[1]).index_copy(0, places, features)
    return padded.view(*real.shape, -1), places
