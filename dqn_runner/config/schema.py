"""The typed config. Defaults and the meaning of each key are in `conf/`.

A field has a default here only if some options' files leave it out.
"""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from pydantic_core import to_jsonable_python

from dqn_runner.config import limits
from dqn_runner.config.merging import merge_into
from dqn_runner.config.secrets import Secret, escaped, map_texts

FORMAT_VERSION = 2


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
MaxNorm = NonNegative | Literal["auto"] | None
Reading = Literal["auto", "vector", "image", "pixels", "codes"]
Width = Annotated[PositiveCount, Field(le=limits.WIDTH)]
Depth = Annotated[PositiveCount, Field(le=limits.FRAMES)]
Span = Annotated[PositiveCount, Field(le=limits.WINDOW)]
Updates = Annotated[PositiveCount, Field(le=limits.UPDATES)]
Quantiles = Annotated[PositiveCount, Field(le=limits.QUANTILES)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    def plain(self, **options: Any) -> dict[str, Any]:
        """In dicts, lists, numbers and text. JSON's own form would turn keys into text, and infinity into null."""
        return _plain(self.model_dump(by_alias=True, **options))


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value if type(value) in (str, Secret, int, float, bytes) else to_jsonable_python(value)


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
    frame_stack: Depth
    max_episode_steps: Count | None
    action_mask: bool | Literal["axes", "combinations"]
    parallel: bool
    log_info: list[str]
    max_words: Annotated[PositiveCount, Field(le=limits.WORDS)]
    clip_rewards: bool
    sticky: Share = 0.25
    noop_max: Count = 30
    life_loss: bool = False
    reset_options: dict[str, Any] = Field(default_factory=dict)
    keep_info: list[str] = Field(default_factory=list)
    train_wrappers: list[Pluggable] = Field(default_factory=list)
    actions: Annotated[list[Any], Field(min_length=1, max_length=limits.ACTIONS)] | None = None
    action_bins: Annotated[Count, Field(le=limits.ACTIONS)] = 0
    given: bool = False
    vectorized: bool = False
    legacy: bool = False
    episodic: bool = False
    # A config that lacks these was saved by version 1, and goes on as it began.
    read_as: Reading | Literal["v1"] | dict[str, Reading] = "v1"
    check_bounds: bool = False
    float64: bool = False


class NetworkConfig(Pluggable):
    name: Literal["auto", "mlp", "nature", "small_cnn", "impala"]
    hidden: Annotated[list[Width], Field(max_length=limits.LAYERS)]
    dueling: bool | Literal["auto"]
    layer_norm: bool
    rescale: bool
    core: Literal["lstm", "gru"] | None
    core_size: Width
    normalize: bool | Literal["auto"] = False
    scale_values: bool | Literal["auto"] = False
    text: Literal["gru", "ngrams"] = "gru"

    @property
    def standardises(self) -> bool:
        """`auto` stands aside for `rescale`, and leaves a user's encoder the numbers that it was written for."""
        return not (self.rescale or self.target) if self.normalize == "auto" else self.normalize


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
    frames: Depth
    every: PositiveCount
    updates: PositiveCount
    lr: Positive
    accuracy: Share
    capacity: Annotated[int, Field(ge=50, le=limits.BATCH)]


class SequenceConfig(Section):
    length: Span
    burn_in: Annotated[Count, Field(le=limits.WINDOW)]
    overlap: Decay


class BufferConfig(Section):
    capacity: PositiveCount
    n_step: Span
    preload: PathText | None
    priority: PriorityConfig
    hindsight: HindsightConfig
    describer: DescriberConfig
    sequence: SequenceConfig
    sampler: Pluggable = Field(default_factory=lambda: Pluggable(_target_=None))
    cut: bool = False
    device: Literal["auto", "cpu", "cuda"] = "auto"
    prioritized: bool = False
    nstep: bool = False
    her: bool = False
    learned_her: bool = False
    recurrent: bool = False
    compressed: bool = False

    @property
    def reads_errors(self) -> bool:
        return self.prioritized or self.sampler.target is not None

    @property
    def options(self) -> list[str]:
        return [option for option in BUFFER_OPTIONS if getattr(self, option)]


BUFFER_OPTIONS = ("prioritized", "nstep", "her", "learned_her", "recurrent", "compressed")


class ScheduleConfig(Section):
    name: Literal["constant", "linear", "cosine"]
    hold: Count = 0
    steps: Count
    final: NonNegative


class OptimizerConfig(Pluggable):
    name: Literal["adam", "adamw", "rmsprop", "sgd"]
    lr: NonNegative
    weight_decay: NonNegative = 0.0
    schedule: ScheduleConfig
    eps: Positive = 1e-8
    betas: tuple[Decay, Decay] = (0.9, 0.999)
    decay: Decay = 0.95
    momentum: Decay = 0.0


class ExplorationConfig(Pluggable):
    name: Literal["linear", "piecewise", "exponential", "constant", "noisy", "param_noise", "ladder"]
    start: Share
    end: Share
    steps: Count
    finite_steps: Count | None = None
    fraction: PositiveShare | None = None  # `validate` turns it into `steps`
    points: list[tuple[Count, Share]] = Field(default_factory=list)
    sigma: Positive = 0.5
    adapt_every: PositiveCount = 50
    spread: NonNegative = 7.0


class AgentConfig(Pluggable):
    """The keys that all agents share. An agent's class declares and checks its own; here they are `arguments`."""

    name: str
    gamma: Share
    batch_size: Annotated[PositiveCount, Field(le=limits.BATCH)]
    learning_starts: Count
    train_every: Count
    updates: Updates
    target_every: Count
    target_clock: Literal["steps", "updates"] = "steps"
    target_tau: PositiveShare
    double: bool
    loss: Literal["huber", "mse"]
    max_grad_norm: MaxNorm


class EvalConfig(Section):
    every: Count
    episodes: Count
    epsilon: Share
    max_steps: PositiveCount
    video: bool
    deterministic: bool
    env: dict[str, Any] = Field(default_factory=dict)


class CheckpointConfig(Section):
    every: Count
    keep: PositiveCount
    replay: bool
    snapshot_every: Count


class TrackerConfig(Section):
    project: PathText | None = None
    group: PathText | None = None
    wandb: bool = False
    entity: PathText | None = None
    mlflow: bool = False
    uri: PathText | None = None

    @property
    def options(self) -> list[str]:
        return [option for option in TRACKERS if getattr(self, option)]


TRACKERS = ("wandb", "mlflow")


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
    model_config = ConfigDict(extra="allow")  # those in `own_keys`

    format_version: int = FORMAT_VERSION
    name: PathText | None = None
    tags: list[PathText] = Field(default_factory=list)
    own_keys: list[str] = Field(default_factory=list)
    seed: Count
    total_steps: PositiveCount
    num_envs: Annotated[PositiveCount, Field(le=limits.ENVS)]
    device: Annotated[str, Field(pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")]
    threads: Annotated[PositiveCount, Field(le=limits.THREADS)] | Literal["auto"]
    compile: bool | Literal["auto"]
    amp: bool | Literal["auto"]
    overlap: bool | Literal["auto"] = False  # as in runs that were saved without it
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
    tracker: TrackerConfig = Field(default_factory=TrackerConfig)
    preset: PresetConfig
    distributed: DistributedConfig

    @property
    def eval_env(self) -> EnvConfig:
        """`env` with `eval.env` laid over it."""
        if not self.eval.env:
            return self.env
        data = self.env.model_dump(by_alias=True, exclude_unset=True)
        merge_into(data, self.eval.env)
        return EnvConfig.model_validate(data)

    def to_dict(self) -> dict[str, Any]:
        """Plain data that validates back to this config, without the keys of options that were not chosen."""
        data = self.plain(exclude_unset=True, exclude={"format_version"})
        return {"format_version": FORMAT_VERSION, **map_texts(data, lambda _, text: escaped(text))}
