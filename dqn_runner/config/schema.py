"""The typed config. Defaults and the meaning of each key are in `conf/`.

A field has a default here only if some options' files leave it out.
"""

import re
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

FORMAT_VERSION = 1


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("Input should be a number")
    return value


def _path_text(value: Any) -> Any:
    return str(value) if isinstance(value, int | float) and not isinstance(value, bool) else value


_NUMBER = BeforeValidator(_not_a_flag)
Count = Annotated[int, Field(ge=0, lt=2**63), _NUMBER]
PositiveCount = Annotated[int, Field(ge=1, lt=2**63), _NUMBER]
Real = Annotated[float, _NUMBER]
NonNegative = Annotated[float, Field(ge=0), _NUMBER]
Positive = Annotated[float, Field(gt=0), _NUMBER]
Share = Annotated[float, Field(ge=0, le=1), _NUMBER]
PositiveShare = Annotated[float, Field(gt=0, le=1), _NUMBER]
Decay = Annotated[float, Field(ge=0, lt=1), _NUMBER]
PathText = Annotated[str, Field(min_length=1), BeforeValidator(_path_text)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class Pluggable(Section):
    """A section that may name a user's class. Keys that the schema does not know are that class's arguments."""

    model_config = ConfigDict(extra="allow")

    target: str | None = Field(None, alias="_target_")

    @property
    def arguments(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class EnvConfig(Section):
    name: str
    id: str
    kwargs: dict[str, Any]
    wrappers: list[Pluggable]
    frame_stack: PositiveCount
    max_episode_steps: Count | None
    action_mask: bool
    parallel: bool
    log_info: list[str]
    max_words: PositiveCount
    clip_rewards: bool
    sticky: Share = 0.25
    noop_max: Count = 30
    life_loss: bool = False

    @property
    def is_atari(self) -> bool:
        return re.search(r"ALE/|NoFrameskip", self.id) is not None or self.name in ("atari", "breakout", "pong")


class NetworkConfig(Pluggable):
    name: Literal["auto", "mlp", "nature", "small_cnn", "impala"]
    hidden: list[PositiveCount]
    dueling: bool
    layer_norm: bool
    rescale: bool
    core: Literal["lstm", "gru"] | None
    core_size: PositiveCount


class PriorityConfig(Section):
    alpha: NonNegative
    beta: Share
    beta_steps: Count
    epsilon: Positive
    eta: Share


class HindsightConfig(Section):
    strategy: Literal["final", "future", "episode"]
    k: NonNegative
    ends_on_success: bool | Literal["auto"]


class DescriberConfig(Section):
    frames: PositiveCount
    every: PositiveCount
    updates: PositiveCount
    lr: Positive
    accuracy: Share
    capacity: Annotated[int, Field(ge=50)]


class SequenceConfig(Section):
    length: PositiveCount
    burn_in: Count
    overlap: Decay


class BufferConfig(Section):
    capacity: PositiveCount
    n_step: PositiveCount
    preload: PathText | None
    priority: PriorityConfig
    hindsight: HindsightConfig
    describer: DescriberConfig
    sequence: SequenceConfig
    prioritized: bool = False
    nstep: bool = False
    her: bool = False
    learned_her: bool = False
    recurrent: bool = False
    compressed: bool = False

    @property
    def options(self) -> list[str]:
        return [option for option in BUFFER_OPTIONS if getattr(self, option)]


BUFFER_OPTIONS = ("prioritized", "nstep", "her", "learned_her", "recurrent", "compressed")


class ScheduleConfig(Section):
    name: Literal["constant", "linear", "cosine"]
    hold: Count = 0
    steps: Count
    final: NonNegative


class OptimizerConfig(Section):
    name: Literal["adam", "adamw", "rmsprop", "sgd"]
    lr: NonNegative
    weight_decay: NonNegative
    schedule: ScheduleConfig
    eps: Positive = 1e-8
    betas: tuple[Decay, Decay] = (0.9, 0.999)
    decay: Decay = 0.95
    momentum: Decay = 0.0


class ExplorationConfig(Section):
    name: Literal["linear", "piecewise", "exponential", "constant", "noisy", "param_noise"]
    start: Share
    end: Share
    steps: Count
    points: list[tuple[Count, Share]] = Field(default_factory=list)
    sigma: Positive = 0.5
    adapt_every: PositiveCount = 50


class AgentConfig(Pluggable):
    """The keys that all agents share. An agent's class declares and checks its own; here they are `arguments`."""

    name: str
    gamma: Share
    batch_size: PositiveCount
    learning_starts: Count
    train_every: Count
    updates: PositiveCount
    target_every: Count
    target_tau: PositiveShare
    double: bool
    loss: Literal["huber", "mse"]
    max_grad_norm: NonNegative | None

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            try:
                return super().__getattr__(name)
            except AttributeError:
                if name not in RELEASED_AGENT_KEYS:
                    raise
                return RELEASED_AGENT_KEYS[name]


RELEASED_AGENT_KEYS: dict[str, Any] = {
    **{"squash": False, "atoms": 51, "v_min": -10.0, "v_max": 10.0, "quantiles": 32, "kappa": 1.0, "alpha": 1.0},
    **{"entropy": 0.01, "value_weight": 0.5, "reward_scale": 1.0},
}
"""Version 1 let any agent read these from its config, so any still may. The list never grows."""


class EvalConfig(Section):
    every: Count
    episodes: Count
    epsilon: Share
    max_steps: PositiveCount
    video: bool
    deterministic: bool


class CheckpointConfig(Section):
    every: Count
    keep: PositiveCount
    replay: bool
    snapshot_every: Count


class PresetConfig(Section):
    name: str


class DistributedConfig(Section):
    name: Literal["none", "sync", "async"]
    workers: PositiveCount = 1
    backup_workers: Count = 0
    round_steps: PositiveCount | Literal["auto"] = "auto"
    weighting: Literal["uniform", "reward"] = "uniform"
    max_staleness: Count | Literal["auto"] = "auto"
    max_restarts: Count = 3
    address: PathText | None = None


class Config(Section):
    format_version: int = FORMAT_VERSION
    seed: Count
    total_steps: PositiveCount
    num_envs: PositiveCount
    device: Annotated[str, Field(pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")]
    threads: PositiveCount | Literal["auto"]
    compile: bool | Literal["auto"]
    amp: bool | Literal["auto"]
    deterministic: bool
    run_dir: PathText | None
    resume: PathText | None
    init_from: PathText | None
    stop_at_return: Real | None
    objective: str
    log_every: Count
    callbacks: list[Pluggable] = Field(default_factory=list)
    env: EnvConfig
    network: NetworkConfig
    buffer: BufferConfig
    optimizer: OptimizerConfig
    exploration: ExplorationConfig
    agent: AgentConfig
    eval: EvalConfig
    checkpoint: CheckpointConfig
    preset: PresetConfig
    distributed: DistributedConfig

    def to_dict(self) -> dict[str, Any]:
        """Plain data that validates back to this config, without the keys of options that were not chosen."""
        return {"format_version": FORMAT_VERSION, **self.model_dump(mode="json", by_alias=True, exclude_unset=True)}
