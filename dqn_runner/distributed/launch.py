"""From a config to a server with its workers' places reserved."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from dqn_runner.build import build_network
from dqn_runner.config.schema import Config
from dqn_runner.distributed import plan
from dqn_runner.distributed.cluster import Cluster, import_ray
from dqn_runner.distributed.ray_workers import RayWorkers
from dqn_runner.distributed.server import Server
from dqn_runner.envs.base import Pool
from dqn_runner.errors import InputError
from dqn_runner.learning.methods import make_agent
from dqn_runner.networks.network import Network
from dqn_runner.system.console import Display
from dqn_runner.system.resources import available_bytes, cores
from dqn_runner.system.seeding import derive_seed, seed_globals

PROCESS_BYTES = 250e6  # the least that a worker takes, with PyTorch loaded


def first_network(config: Config, pool: Pool, initialize: Callable[[Network], None] | None) -> Network:
    """The plain run's first weights, on the CPU. It makes the checks that need no Ray."""
    import_ray(config.distributed.address)
    seed_globals(derive_seed(config.seed, "network"))
    network = build_network(config, pool.spec, make_agent(config.agent))
    if initialize:
        initialize(network)
    if config.distributed.address is None:
        workers = config.distributed.workers
        if workers > (most := int(available_bytes() / PROCESS_BYTES)):
            raise InputError(
                f"distributed.workers={workers} would not fit in this machine's free memory. "
                f"Set it to {most} or less, or join a cluster with distributed.address."
            )
        plan.check_memory(config, pool, network, workers)
    return network


def build_server(
    config: Config, pool: Pool, network: Network, learned: Any, threads: int, display: Display, cleanup: ExitStack
) -> Server:
    """`threads` is what a plain run would use on this machine."""
    settings = config.distributed
    cluster = Cluster(settings.address, "distributed.address", settings.workers, cleanup)
    if config.threads == "auto":
        threads = max(1, threads // settings.workers) if cluster.private else 1
    if cluster.private and settings.workers > cores():
        display.warn(f"distributed.workers={settings.workers} share {cores()} core(s), so the extra ones add no speed.")
    workers = RayWorkers(config, network, learned, cluster, threads, display)
    cleanup.callback(workers.close)
    where = "a private Ray" if cluster.private else "a cluster"
    display.say(
        f"Distributed: {settings.name} on {where}; {settings.workers} worker(s), {plan.round_steps(config):,} steps "
        "a round. Schedules follow each worker's own steps."
    )
    return Server(config, pool.spec, network, workers)
