"""Learned hindsight for language (HIGhER: Cideron et al., 2020).

Each success shows what a mission looks like when it is fulfilled. A model learns to write the mission from an
episode's last frames, and once it gets held-out successes right, it names what failed episodes did instead.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from dqn_runner.config.schema import DescriberConfig
from dqn_runner.envs.spec import MISSION, Episode, Observations, Spec
from dqn_runner.networks.encoders import Encoder
from dqn_runner.replay.store import Store
from dqn_runner.replay.windows import NO_BOOTSTRAP, stack_rows

VOCABULARY = 256  # word 0 starts and ends a mission
HELD_OUT_EVERY, FEWEST_HELD_OUT, BATCH = 5, 10, 32
SPARSITY = 0.005


class MissionWriter(nn.Module):
    SIZE = 256

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.encoder = Encoder(spec.fields, "auto")
        features = self.encoder({name: torch.from_numpy(x) for name, x in spec.blank(1).items()}).shape[1]
        self.summary = nn.Sequential(nn.Linear(features, self.SIZE), nn.LayerNorm(self.SIZE), nn.Tanh())
        self.embedding = nn.Embedding(VOCABULARY, 32)
        self.decoder = nn.GRU(32, self.SIZE, batch_first=True)
        self.output = nn.Linear(self.SIZE, VOCABULARY)

    def forward(self, frames: Mapping[str, Tensor], words: Tensor) -> Tensor:
        """The logits of each word, given the true ones before it."""
        before = functional.pad(words[:, :-1], (1, 0))
        return self.output(self.decoder(self.embedding(before), self.summary(self.encoder(frames))[None])[0])

    def attention_cost(self) -> Tensor:
        """A group lasso on the features. Without it, the few first successes are learned by their scenery."""
        return self.summary.get_parameter("0.weight").norm(dim=0).sum()

    def write(self, frames: Mapping[str, Tensor], longest: int) -> tuple[list[int], float]:
        """The greedy mission for one episode, and its probability."""
        state, word = self.summary(self.encoder(frames))[None], torch.zeros(1, 1, dtype=torch.long)
        words: list[int] = []
        probability = 1.0
        while len(words) < longest:
            features, state = self.decoder(self.embedding(word), state)
            chance, word = self.output(features).softmax(dim=-1).max(dim=-1)
            probability *= float(chance)
            if not word:
                break
            words.append(int(word))
        return words, probability


class LearnedDescriber:
    """It never reads the env's `hindsight_mission`. It is small, and runs on the CPU."""

    def __init__(self, spec: Spec, config: DescriberConfig, rng: np.random.Generator) -> None:
        mission = spec.field(MISSION)
        assert mission is not None
        self._config, self._rng, self._longest = config, rng, mission.shape[0]
        seen = tuple(replace(field, stack=config.frames) for field in spec.inputs if field.name != MISSION)
        self._spec = replace(spec, fields=seen)
        self._model = MissionWriter(self._spec)
        self._optimizer = torch.optim.Adam(self._model.parameters(), config.lr, fused=True)
        self._frames = self._spec.blank(config.capacity)
        self._words = np.zeros((config.capacity, self._longest + 1), np.uint8)
        self._vocabulary = [0]  # the word hash behind each of the model's words
        self._successes = self._described = 0
        self._ends = True  # every success so far ended its episode
        self.accuracy = 0.0

    def describe(self, store: Store, env: int, last: int, episode: Episode) -> np.ndarray | None:
        final, before = np.array([store.row(env, last)]), store.row(env, last - 1)
        rows = stack_rows(final, store.age, self._config.frames, store.size)
        frames = {field.name: store.frames[field.name].take(rows) for field in self._spec.fields}
        mission, terminal = store.frames[MISSION].take(final)[0], bool(store.flags[before] & NO_BOOTSTRAP)
        if episode.info.get("is_success", terminal and store.reward[before] > 0):
            self._ends = self._ends and terminal
            self._remember(frames, mission)
            return None
        # Successes are all that it has seen. If they end the episode, running out of time fulfils no mission.
        if self.accuracy < self._config.accuracy or (episode.truncated and self._ends):
            return None
        with torch.no_grad():
            words, probability = self._model.write(_tensors(frames), self._longest)
        if not words or probability < 0.5 or max(words) >= len(self._vocabulary):
            return None
        written = np.zeros_like(mission)
        written[: len(words)] = [self._vocabulary[word] for word in words]
        if np.array_equal(written, mission):
            return None
        self._described += 1
        return written

    def _remember(self, frames: Observations, mission: np.ndarray) -> None:
        hashes = mission[mission != 0].tolist()
        new = [word for word in dict.fromkeys(hashes) if word not in self._vocabulary]
        if len(self._vocabulary) + len(new) > VOCABULARY:
            return
        self._vocabulary += new
        slot = self._successes % self._config.capacity
        for name, array in frames.items():
            self._frames[name][slot] = array[0]
        self._words[slot] = 0
        self._words[slot, : len(hashes)] = [self._vocabulary.index(word) for word in hashes]
        self._successes += 1
        if self._successes % self._config.every == 0:
            self._train()

    def _train(self) -> None:
        slots = np.arange(min(self._successes, self._config.capacity))
        held_out = slots % HELD_OUT_EVERY == HELD_OUT_EVERY - 1
        if held_out.sum() < FEWEST_HELD_OUT:
            return
        test = self._rng.permutation(slots[held_out])[:500]
        self.accuracy = self._score(test)
        if self.accuracy < 1:  # otherwise the new successes have nothing to teach it
            for _ in range(self._config.updates):
                logits, words = self._predict(self._rng.choice(slots[~held_out], BATCH))
                self._optimizer.zero_grad()
                loss = functional.cross_entropy(logits.flatten(0, 1), words.flatten())
                (loss + SPARSITY * self._model.attention_cost()).backward()
                self._optimizer.step()
            self.accuracy = self._score(test)

    def _score(self, slots: np.ndarray) -> float:
        """The share of whole missions that are right: the words that all missions have would flatter a word count."""
        with torch.no_grad():
            logits, words = self._predict(slots)
        return int((logits.argmax(dim=-1) == words).all(dim=1).sum()) / len(slots)

    def _predict(self, slots: np.ndarray) -> tuple[Tensor, Tensor]:
        words = torch.from_numpy(self._words[slots]).long()
        words = words[:, : int((words != 0).sum(dim=1).max()) + 1]
        return self._model(_tensors({name: array[slots] for name, array in self._frames.items()}), words), words

    def metrics(self) -> dict[str, float]:
        return {"hindsight_episodes": self._described, "describer_accuracy": self.accuracy}

    def state_dict(self) -> dict[str, Any]:
        held = min(self._successes, self._config.capacity)
        return {
            "rng": self._rng.bit_generator.state,
            "model": self._model.state_dict(),
            "optimizer": list(self._optimizer.state_dict()["state"].items()),
            "frames": {name: array[:held] for name, array in self._frames.items()},
            "words": self._words[:held],
            "vocabulary": list(self._vocabulary),
            "counts": [self._successes, self._described, self.accuracy, self._ends],
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._rng.bit_generator.state = state["rng"]
        self._model.load_state_dict(state["model"])
        self._optimizer.load_state_dict({**self._optimizer.state_dict(), "state": dict(state["optimizer"])})
        held = len(state["words"])
        for name, array in self._frames.items():
            array[:held] = state["frames"][name]
        self._words[:held], self._vocabulary = state["words"], list(state["vocabulary"])
        self._successes, self._described, self.accuracy, self._ends = state["counts"]


def _tensors(frames: Observations) -> dict[str, Tensor]:
    return {name: torch.from_numpy(array) for name, array in frames.items()}
