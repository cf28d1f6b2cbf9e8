"""The typed config. Defaults and the meaning of each key are in `conf/`.

A field has a default here only if some options' files, or older runs' configs, leave it out.
"""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from pydantic_core import to_jsonable_python

from dqn_runner.config import limits
from dqn_runner.config.merging import merge_into
from dqn_runner.config.properties import Is, ReadBy
from dqn_runner.config.secrets import Secret, escaped, map_texts

FORMAT_VERSION = 2
RESUMABLE, LABEL, SPEED, TRAINING, TEXT, PATH = Is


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
    name: Annotated[str, TRAINING]
    id: Annotated[str, TEXT]
    kwargs: dict[str, Any]
    wrappers: list[Pluggable]
    frame_stack: Annotated[Depth, TRAINING]
    max_episode_steps: Count | None
    action_mask: bool | Literal["axes", "combinations"]
    parallel: Annotated[bool, RESUMABLE, SPEED, TRAINING]
    log_info: Annotated[list[str], RESUMABLE, LABEL]
    max_words: Annotated[PositiveCount, Field(le=limits.WORDS)]
    clip_rewards: Annotated[bool, TRAINING]
    sticky: Share = 0.25
    noop_max: Count = 30
    life_loss: Annotated[bool, TRAINING] = False
    reset_options: dict[str, Any] = Field(default_factory=dict)
    keep_info: Annotated[list[str], TRAINING] = Field(default_factory=list)
    train_wrappers: Annotated[list[Pluggable], TRAINING] = Field(default_factory=list)
    actions: Annotated[list[Any], Field(min_length=1, max_length=limits.ACTIONS)] | None = None
    action_bins: Annotated[Count, Field(le=limits.ACTIONS)] = 0
    given: Annotated[bool, LABEL, TRAINING] = False
    vectorized: bool = False
    legacy: bool = False
    game: Annotated[bool, TRAINING] = False
    episodic: Annotated[bool, RESUMABLE, LABEL, TRAINING] = False
    read_as: Annotated[Reading | Literal["v1"] | dict[str, Reading], TRAINING] = "auto"
    check_bounds: Annotated[bool, RESUMABLE, LABEL] = True
    float64: Annotated[bool, TRAINING] = True

    @property
    def exists(self) -> bool:
        """With `env=logs` there is no simulator."""
        return self.given or self.id != "logs"


class ConvolutionsConfig(Section):
    layers: Annotated[list[tuple[Width, Depth, Depth]], Field(max_length=limits.LAYERS)] = Field(default_factory=list)
    scale: Annotated[PositiveCount, Field(le=64)] = 1
    padding: Literal["valid", "same"] = "valid"
    spectral_norm: bool = False
    pool: Count = 0
    renormalize: bool = False


class NetworkConfig(Pluggable):
    name: Literal["auto", "mlp", "nature", "small_cnn", "impala"]
    hidden: Annotated[list[Width], Field(max_length=limits.LAYERS)]
    dueling: bool | Literal["auto", "v1"]
    layer_norm: bool
    rescale: bool
    core: Literal["lstm", "gru"] | None
    core_size: Annotated[Width, ReadBy(("recurrent",))]
    normalize: bool | Literal["auto"] = False
    scale_values: bool | Literal["auto"] = False
    text: Literal["gru", "ngrams"] = "gru"
    dueling_streams: Annotated[Count, Field(le=limits.WIDTH)] = 0
    noisy_layers: NonNegative = 0.0
    weight_init: Literal["default", "xavier"] = "default"
    output_gain: Share = 1.0
    motion: NonNegative = 0.0
    convolutions: ConvolutionsConfig = Field(default_factory=ConvolutionsConfig)

    @property
    def may_convolve(self) -> bool:
        """Whether an image would go through our convolutions."""
        return self.target is None and self.name != "mlp"


class PriorityConfig(Section):
    alpha: NonNegative
    beta: Annotated[Share, RESUMABLE]
    beta_steps: Annotated[Count, RESUMABLE]
    epsilon: Positive
    eta: Annotated[Share, ReadBy(("recurrent",))]


class HindsightConfig(Section):
    strategy: Annotated[Literal["final", "future", "episode"], RESUMABLE]
    k: Annotated[NonNegative, RESUMABLE]
    ends_on_success: bool | Literal["auto"]


class DescriberConfig(Section):
    frames: Depth
    every: Annotated[PositiveCount, RESUMABLE]
    updates: Annotated[PositiveCount, RESUMABLE]
    lr: Positive
    accuracy: Annotated[Share, RESUMABLE]
    capacity: Annotated[int, Field(ge=50, le=limits.BATCH)]


class SequenceConfig(Section):
    length: Span
    burn_in: Annotated[Count, Field(le=limits.WINDOW)]
    overlap: Decay


class BufferConfig(Section):
    capacity: PositiveCount
    n_step: Span
    preload: Annotated[PathText | None, TEXT, PATH]
    priority: Annotated[PriorityConfig, ReadBy(("prioritized",))]
    hindsight: Annotated[HindsightConfig, ReadBy(("her", "learned_her"))]
    describer: Annotated[DescriberConfig, ReadBy(("learned_her",))]
    sequence: Annotated[SequenceConfig, ReadBy(("recurrent",))]
    sampler: Pluggable = Field(default_factory=lambda: Pluggable(_target_=None))
    cut: bool = False
    device: Annotated[Literal["auto", "cpu", "cuda"], RESUMABLE, SPEED] = "auto"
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
    lr: Annotated[NonNegative, RESUMABLE]
    weight_decay: Annotated[NonNegative, RESUMABLE] = 0.0
    schedule: Annotated[ScheduleConfig, RESUMABLE]
    eps: Annotated[Positive, RESUMABLE] = 1e-8
    betas: Annotated[tuple[Decay, Decay], RESUMABLE] = (0.9, 0.999)
    decay: Annotated[Decay, RESUMABLE] = 0.95
    momentum: Decay = 0.0
    decay_vectors: bool = True


class ExplorationConfig(Pluggable):
    name: Literal["linear", "piecewise", "exponential", "constant", "noisy", "param_noise", "ladder"]
    start: Annotated[Share, RESUMABLE]
    end: Annotated[Share, RESUMABLE]
    steps: Annotated[Count, RESUMABLE]
    finite_steps: Annotated[Count | None, RESUMABLE] = None
    short_steps: Annotated[Count | None, RESUMABLE] = None
    fraction: PositiveShare | None = None  # `validate` turns it into `steps`
    points: Annotated[list[tuple[Count, Share]], RESUMABLE] = Field(default_factory=list)
    temperature: Annotated[NonNegative, RESUMABLE] = 0.0
    sigma: Positive = 0.5
    adapt_every: Annotated[PositiveCount, RESUMABLE] = 50
    spread: Annotated[NonNegative, RESUMABLE] = 7.0


class ResetsConfig(Section):
    every: Count = 0
    count: Count = 0
    keep: Share = 0.5


class AnnealConfig(Section):
    updates: Count = 0
    n_step: Span = 3
    gamma: Share = 0.97


class BonusConfig(Section):
    name: Literal["none", "rnd"] = "none"
    weight: Annotated[NonNegative, RESUMABLE] = 0.5
    lr: Positive = 1e-4
    width: Annotated[PositiveCount, Field(le=16_384)] = 128


class AgentConfig(Pluggable):
    """The keys that all agents share. An agent's class declares and checks its own; here they are `arguments`."""

    name: str
    gamma: Annotated[Share, RESUMABLE]
    batch_size: Annotated[PositiveCount, Field(le=limits.BATCH), RESUMABLE]
    learning_starts: Annotated[Count, RESUMABLE]
    train_every: Annotated[Count, RESUMABLE]
    updates: Annotated[Updates, RESUMABLE]
    target_every: Annotated[Count, RESUMABLE]
    target_clock: Annotated[Literal["steps", "updates"], RESUMABLE] = "steps"
    target_tau: Annotated[PositiveShare, RESUMABLE]
    double: Annotated[bool, RESUMABLE]
    loss: Annotated[Literal["huber", "mse"], RESUMABLE]
    max_grad_norm: Annotated[MaxNorm, RESUMABLE]
    augment: Annotated[Literal["none", "shift", "auto"], RESUMABLE] = "none"
    acts_with_target: bool = False
    resets: Annotated[ResetsConfig, RESUMABLE] = Field(default_factory=ResetsConfig)
    anneal: Annotated[AnnealConfig, RESUMABLE] = Field(default_factory=AnnealConfig)


ColumnName = Annotated[PathText | None, TEXT]


class DataConfig(Section):
    path: Annotated[PathText | None, TEXT, PATH] = None
    action: ColumnName = None
    reward: ColumnName = None
    episode: ColumnName = None
    time: ColumnName = None
    terminated: ColumnName = None
    truncated: ColumnName = None
    propensity: ColumnName = None
    allowed: ColumnName = None
    observations: Annotated[list[PathText], Field(min_length=1)] | None = None
    categories: list[PathText] = Field(default_factory=list)
    holdout: Decay = 0.2


class EvalConfig(Section):
    every: Count
    episodes: Count
    epsilon: Share
    max_steps: PositiveCount
    video: Annotated[bool, SPEED]
    deterministic: bool
    env: dict[str, Any] = Field(default_factory=dict)
    opponent: Annotated[PathText, TEXT, PATH] = "random"
    opening: Count = 2
    average: Share = 0.0


class CheckpointConfig(Section):
    every: Count
    keep: PositiveCount
    replay: bool
    snapshot_every: Count


class TrackerConfig(Section):
    project: Annotated[PathText | None, TEXT] = None
    group: Annotated[PathText | None, TEXT] = None
    wandb: bool = False
    entity: Annotated[PathText | None, TEXT] = None
    mlflow: bool = False
    uri: Annotated[PathText | None, TEXT] = None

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
    address: Annotated[PathText | None, RESUMABLE, LABEL] = None


class Config(Section):
    model_config = ConfigDict(extra="allow")  # those in `own_keys`

    format_version: Annotated[int, LABEL] = FORMAT_VERSION
    name: Annotated[PathText | None, RESUMABLE, LABEL, TEXT] = None
    tags: Annotated[list[PathText], RESUMABLE, LABEL] = Field(default_factory=list)
    own_keys: Annotated[list[str], RESUMABLE, LABEL] = Field(default_factory=list)
    settled: Annotated[dict[str, Any], RESUMABLE, LABEL] = Field(default_factory=dict)  # what each `auto` came to
    seed: Count
    total_steps: Annotated[PositiveCount, RESUMABLE]
    num_envs: Annotated[PositiveCount, Field(le=limits.ENVS)]
    device: Annotated[str, Field(pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$"), RESUMABLE, SPEED]
    threads: Annotated[Annotated[PositiveCount, Field(le=limits.THREADS)] | Literal["auto"], RESUMABLE, SPEED]
    compile: Annotated[bool | Literal["auto"], RESUMABLE, SPEED]
    amp: Annotated[bool | Literal["auto"], RESUMABLE]
    overlap: Annotated[bool | Literal["auto"], RESUMABLE] = "auto"
    deterministic: Annotated[bool, RESUMABLE, SPEED]
    run_dir: Annotated[PathText | None, RESUMABLE, LABEL, TEXT, PATH]
    resume: Annotated[PathText | None, RESUMABLE, LABEL, TEXT, PATH]
    init_from: Annotated[PathText | None, TEXT, PATH]
    stop_at_return: Annotated[Real | None, RESUMABLE]
    objective: Annotated[str, RESUMABLE, LABEL]
    log_every: Annotated[Count, RESUMABLE, SPEED]
    callbacks: Annotated[list[Pluggable], RESUMABLE] = Field(default_factory=list)
    env: EnvConfig
    network: NetworkConfig
    buffer: BufferConfig
    optimizer: OptimizerConfig
    exploration: ExplorationConfig
    agent: AgentConfig
    data: DataConfig = Field(default_factory=DataConfig)
    eval: Annotated[EvalConfig, RESUMABLE]
    checkpoint: Annotated[CheckpointConfig, RESUMABLE, SPEED]
    tracker: Annotated[TrackerConfig, RESUMABLE, LABEL] = Field(default_factory=TrackerConfig)
    bonus: BonusConfig = Field(default_factory=BonusConfig)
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
