"""What `distributed`'s keys come to for one config, and which of them cannot work together."""

from dqn_runner.config.schema import Config
from dqn_runner.envs.base import Pool
from dqn_runner.errors import InputError
from dqn_runner.learning.methods import make_agent
from dqn_runner.networks.network import Network
from dqn_runner.replay.memory import check_capacity, row_bytes
from dqn_runner.system.seeding import derive_seed

REPLAY_ROUND = 250  # steps: long enough to hide a round trip behind the smallest network's updates


def check(config: Config) -> list[str]:
    """Refuse what cannot work. Returns warnings."""
    settings, agent = config.distributed, config.agent
    if settings.backup_workers >= settings.workers:
        raise InputError(
            f"distributed.backup_workers={settings.backup_workers} leaves no worker to merge: backups are among "
            f"distributed.workers={settings.workers}. Raise workers, or lower backup_workers."
        )
    if config.device.startswith("cuda:"):
        raise InputError(
            f"device={config.device} names one GPU, but Ray hands the workers theirs. "
            "Use device=cuda, and choose among the GPUs with CUDA_VISIBLE_DEVICES."
        )
    warming_up = agent.learning_starts < config.total_steps <= agent.learning_starts * settings.workers
    if warming_up and not make_agent(agent).uses_rollouts:
        return [
            f"Each of {settings.workers} workers warms up for agent.learning_starts={agent.learning_starts} steps, "
            f"which uses up total_steps={config.total_steps}: the run learns next to nothing."
        ]
    return []


def check_memory(config: Config, pool: Pool, network: Network, workers: int) -> None:
    """Refuse replays that would not fit on this machine, with `workers` on it."""
    if make_agent(config.agent).uses_rollouts:
        return
    per_row = row_bytes(config.buffer, pool.spec, pool.frame(0), network.state_size)
    try:
        check_capacity(config, pool.spec, per_row, workers)
    except InputError as error:
        raise InputError(f"{error} Each of the {workers} worker(s) on the machine has a replay of its own.") from None


def server_config(config: Config) -> Config:
    """The server needs one env, for its spaces, and a cluster's GPUs may all be on other machines."""
    device = "auto" if config.device == "cuda" and config.distributed.address else config.device
    env = config.env.model_copy(update={"parallel": False})
    return config.model_copy(
        update={"num_envs": config.num_envs if env.vectorized else 1, "env": env, "device": device}
    )


def round_steps(config: Config) -> int:
    """A rollout goes stale at once, so for an agent that learns from them `auto` is one."""
    if config.distributed.round_steps != "auto":
        return config.distributed.round_steps
    return config.num_envs * config.buffer.n_step if make_agent(config.agent).uses_rollouts else REPLAY_ROUND


def max_staleness(config: Config) -> int:
    """Workers of equal speed are `workers - 1` merges behind."""
    settings = config.distributed
    return 4 * settings.workers if settings.max_staleness == "auto" else settings.max_staleness


def worker_seed(config: Config, index: int) -> int:
    """The first worker has the plain run's streams."""
    return derive_seed(config.seed, "distributed", index) if index else config.seed
