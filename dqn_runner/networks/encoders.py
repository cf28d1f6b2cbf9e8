"""From an observation, whatever its parts, to one feature vector."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from dqn_runner.base.batch import Inputs
from dqn_runner.base.layers import renormalized
from dqn_runner.config.schema import ConvolutionsConfig
from dqn_runner.envs.spec import MISSION, Field, Spec
from dqn_runner.errors import InputError
from dqn_runner.networks.convolutions import PLAIN, SCREEN, Motion, make_convolutions, margin, max_pooled
from dqn_runner.networks.core import run_rnn
from dqn_runner.networks.frozen import frozen_parts
from dqn_runner.networks.inputs import Scaling, make_input


class TextEncoder(nn.Module):
    """A word embedding and a GRU.

    Words arrive as hashes, so there is no vocabulary to agree on. A word's embedding is the sum of two rows that
    different parts of its hash pick: two words share both about once in 66,000 pairs.
    """

    BUCKETS, EMBEDDING, SIZE = 257, 32, 128

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(2 * self.BUCKETS, self.EMBEDDING)
        self.gru = nn.GRU(self.EMBEDDING, self.SIZE, batch_first=True)

    def forward(self, words: Tensor) -> Tensor:
        copies = None
        if words.device.type == "cpu":  # elsewhere, sizes that depend on the words would make the host wait
            words, copies = _distinct_rows(words)  # a batch repeats a few missions many times
        lengths = ((words != 0) * torch.arange(1, words.shape[1] + 1, device=words.device)).amax(dim=1).clamp(min=1)
        if copies is not None:
            words = words[:, : int(lengths.max())]
        rows = torch.stack([words % self.BUCKETS, self.BUCKETS + words // self.BUCKETS % self.BUCKETS])
        states, _ = run_rnn(self.gru, self.embedding(rows).sum(dim=0))
        last = states[torch.arange(len(words), device=words.device), lengths - 1]
        return last if copies is None else last.index_select(0, copies)


def _distinct_rows(words: Tensor) -> tuple[Tensor, Tensor]:
    """Like `unique(dim=0, return_inverse=True)`, but it sorts one 64-bit fingerprint a row, which is far quicker."""
    mixers = torch.full((words.shape[1],), 0x5851F42D4C957F2D, device=words.device).cumprod(0)
    distinct, copies = (words * mixers).sum(dim=1).unique(return_inverse=True)
    first = copies.new_zeros(len(distinct)).scatter_(0, copies, torch.arange(len(words), device=words.device))
    return words[first], copies


class Ngrams(nn.Module):
    """Which words and pairs of neighbouring words a text holds. A word sets two buckets, as one may be shared."""

    SIZE = 251

    def forward(self, words: Tensor) -> Tensor:
        places = self.places(words)
        return torch.zeros(words.shape[0], self.SIZE + 1, device=words.device).scatter_(1, places, 1.0)[:, 1:]

    @classmethod
    def places(cls, words: Any) -> Any:
        """Each one's bucket, from 1, and 0 for the padding. It takes 64-bit integers, in an array or a tensor."""
        join = torch.cat if isinstance(words, Tensor) else np.concatenate
        first, second = words[:, :-1], words[:, 1:]
        hashes = join([words, words // cls.SIZE + (words != 0), (first * 1_000_003 // 131 + second) * (second != 0)], 1)  # type: ignore[operator]
        return (hashes % cls.SIZE + 1) * (hashes != 0)


class ImageEncoder(nn.Module):
    def __init__(
        self,
        name: str,
        shape: tuple[int, ...],
        codes: bool,
        gated: bool,
        layer_norm: bool,
        padded: bool,
        config: ConvolutionsConfig,
        motion: Motion,
    ) -> None:
        super().__init__()
        self.stages = make_convolutions(name, shape, codes, gated, layer_norm, config)
        self.config, self.motion = config, motion
        below, beside = (margin(self.stages, side) * (config.padding == "valid") for side in shape[1:])
        self.padding = (0, beside, 0, below) if padded and (below or beside) else None
        self.drops_edges = not padded and bool(below or beside)
        channels = self.stages[0](torch.zeros(1, *shape)).shape[1]
        size = TextEncoder.SIZE  # normalised, or the gates of all missions would start out nearly alike
        self.gate = nn.Sequential(nn.LayerNorm(size), nn.Linear(size, channels)) if gated else None
        with torch.no_grad():
            last = self.stages.eval()(functional.pad(torch.zeros(1, *shape), self.padding or ())).shape
        if config.pool > min(last[2:]):
            raise InputError(
                f"network.convolutions.pool={config.pool} is above the last map's {last[2]}x{last[3]}. Lower it."
            )
        self.map_shape = config.pool or last[2], config.pool or last[3], last[1]

    def forward(self, images: Tensor, mission: Tensor | None) -> Tensor:
        images = self.motion(images)
        if self.padding:
            images = functional.pad(images, self.padding)
        for depth, stage in enumerate(self.stages):
            images = stage(images)
            if depth == 0 and self.gate is not None:
                images = images * (2 * self.gate(mission).sigmoid())[:, :, None, None]
        latent = (max_pooled(images, self.config.pool) if self.config.pool else images).permute(0, 2, 3, 1).flatten(1)
        return renormalized(latent) if self.config.renormalize else latent


def choose(name: str, field: Field, text: str = "gru") -> str:
    """The encoder that `network=name` gives one field."""
    if field.kind == "text":
        return text
    if field.kind not in ("image", "codes") or name == "mlp":
        return "flat"
    screen = min(field.shape[1:]) >= SCREEN
    if name == "nature" and not screen:
        raise InputError(
            f"network=nature needs images of at least {SCREEN}x{SCREEN}, but '{field.name}' is "
            f"{field.shape[1]}x{field.shape[2]}. Use network=small_cnn or network=auto."
        )
    return name if name != "auto" else "nature" if screen else "small_cnn"


class FieldEncoder(nn.Module):
    """Turns each stored field into floats, and those into features."""

    names: list[str]
    inputs: nn.ModuleList
    map_shape: tuple[int, int, int] | None = None  # if its output is one image's map

    def encode(self, inputs: list[Tensor]) -> Tensor:
        raise NotImplementedError

    def forward(self, obs: Mapping[str, Tensor]) -> Tensor:
        return self.encode([source(obs[name]) for name, source in zip(self.names, self.inputs, strict=True)])

    @property
    def input_shape(self) -> Any:
        """Of one observation, as users' code sees it."""
        sources: Any = self.inputs
        return self._named([source.shape for source in sources])

    def width(self, spec: Spec) -> int:
        """The number of features."""
        with torch.no_grad():
            return self.eval()({name: torch.from_numpy(x) for name, x in spec.blank(2).items()}).shape[1]

    def as_inputs(self, obs: Mapping[str, Tensor]) -> Inputs:
        """The floats, as users' code sees them."""
        sources: Any = self.inputs
        return self._named(
            [each.floats(obs[name]).contiguous() for name, each in zip(self.names, sources, strict=True)]
        )

    def on_inputs(self, inputs: Inputs) -> Tensor:
        return self.encode([inputs[name] for name in self.names] if isinstance(inputs, Mapping) else [inputs])

    def _named(self, values: list[Any]) -> Any:
        return values[0] if len(values) == 1 else dict(zip(self.names, values, strict=True))


class Encoder(FieldEncoder):
    """Encodes each field in the way that suits it, and joins the results."""

    def __init__(
        self,
        fields: Sequence[Field],
        name: str,
        rescale: Scaling = False,
        layer_norm: bool = False,
        text: str = "gru",
        convolutions: ConvolutionsConfig = PLAIN,
        motion: float = 0.0,
    ) -> None:
        super().__init__()
        self.fields, self.choices = fields, [choose(name, field, text) for field in fields]
        self.names = [field.name for field in fields]
        if name not in ("auto", "mlp", *self.choices):
            raise InputError(f"network={name} is for images, and this env observes none. Use network=mlp or auto.")
        inputs = [make_input(field, rescale) for field in fields]
        self.mission = next((i for i, f in enumerate(fields) if (f.name, self.choices[i]) == (MISSION, "gru")), None)
        self.inputs, self.parts = nn.ModuleList(inputs), nn.ModuleList()
        simple: dict[str, type[nn.Module]] = {"flat": nn.Flatten, "gru": TextEncoder, "ngrams": Ngrams}
        for field, source, choice in zip(fields, inputs, self.choices, strict=True):
            if choice in simple:
                self.parts.append(simple[choice]())
            else:
                codes, gated, changes = field.kind == "codes", self.mission is not None, Motion(field.stack, motion)
                self.parts.append(
                    ImageEncoder(choice, source.shape, codes, gated, layer_norm, field.padded, convolutions, changes)
                )
        images = [part for part in self.parts if isinstance(part, ImageEncoder)]
        self.map_shape = images[0].map_shape if images and len(fields) == 1 else None

    def encode(self, inputs: list[Tensor]) -> Tensor:
        mission = None if self.mission is None else self.parts[self.mission](inputs[self.mission])
        features = [
            mission if i == self.mission else part(x, mission) if isinstance(part, ImageEncoder) else part(x)
            for i, (part, x) in enumerate(zip(self.parts, inputs, strict=True))
        ]
        return features[0] if len(features) == 1 else torch.cat(features, dim=1)  # type: ignore[arg-type,return-value]

    def describe(self) -> str:
        return ", ".join(
            f"{field.name} ({field.kind} {'x'.join(map(str, field.shape))}): {'mlp' if choice == 'flat' else choice}"
            + ", whose strides leave its last rows or columns unread" * getattr(part, "drops_edges", False)
            for field, choice, part in zip(self.fields, self.choices, self.parts, strict=True)
        )


class CustomEncoder(FieldEncoder):
    """A user's module. It is built with the input's shape, and called with floats: dicts of both for several fields."""

    def __init__(self, fields: Sequence[Field], make: Callable[[Any], nn.Module], rescale: Scaling) -> None:
        super().__init__()
        self.names = [field.name for field in fields]
        inputs = [make_input(field, rescale) for field in fields]
        self.inputs = nn.ModuleList(inputs)
        self.module = make(self.input_shape)
        self.frozen = list(frozen_parts(self.module))

    def encode(self, inputs: list[Tensor]) -> Tensor:
        return self.module(self._named([x.contiguous() for x in inputs])).flatten(1)

    def describe(self) -> str:
        return type(self.module).__name__
