"""What `make bench` times: the work, the peers that it stands beside, and the ratio that it must reach."""

from dataclasses import dataclass, replace

LR, GAMMA, EPSILON, TARGET_EVERY, CAPACITY, CLIP = 1e-4, 0.99, 0.05, 1024, 100_000, 10
AS_D3RLPY = (
    "agent.loss=huber agent.alpha=1 agent.scale=1 network.dueling=false network.normalize=false "
    "network.scale_values=false data.holdout=0 eval.every=0"
)


@dataclass(frozen=True)
class Workload:
    """DQN with Adam, the Huber loss and one env. Epsilon is low throughout, so nearly every step runs the network."""

    env: str = "cartpole"
    hidden: tuple[int, ...] = (64, 64)
    batch: int = 64
    train_every: int = 4
    updates: int = 1
    warm_up: int = 256
    steps: int = 65_536
    layer_norm: bool = False
    rollouts: bool = False  # PQN: 32 envs x 64 steps, 4 epochs x 16 minibatches
    vectorized: bool = False  # on Gymnasium's own vector env
    cores: int = 1

    @property
    def gradient_steps(self) -> int:
        if self.rollouts:
            return self.steps // (32 * 64) * 4 * 16
        return (self.steps - self.warm_up) // self.train_every * self.updates

    def overrides(self, options: str = "") -> list[str]:
        """`options` come last. A preset among them keeps the keys that make it what it is."""
        common = (
            f"env={self.env} total_steps={self.steps} device=cpu eval.episodes=0 checkpoint.every=0 "
            f"network.hidden=[{','.join(map(str, self.hidden))}] network.layer_norm={self.layer_norm} "
            f"optimizer.lr={LR} optimizer.eps=1e-8 optimizer.schedule.name=constant agent.gamma={GAMMA} "
            f"agent.max_grad_norm={CLIP} "
        )
        if self.rollouts:
            common += "agent=pqn num_envs=32 buffer.n_step=64 agent.epochs=4 agent.minibatches=16 "
        else:
            common += (
                f"num_envs=1 buffer.capacity={CAPACITY} agent.batch_size={self.batch} "
                f"agent.learning_starts={self.warm_up} agent.train_every={self.train_every} "
                f"agent.updates={self.updates} agent.target_every={TARGET_EVERY} "
            )
        if self.env == "logs":
            collecting = "num_envs", "buffer.capacity", "agent.learning_starts", "agent.train_every", "agent.updates"
            kept = (text for text in common.split() if not text.startswith(collecting))
            return [*kept, *AS_D3RLPY.split(), options]
        common += "env.vectorized=true " * self.vectorized
        if "preset=" not in options:
            common += "network.dueling=false " + "agent.double=false " * (not self.rollouts and "munch" not in options)
            common += "agent.loss=huber " * (not self.rollouts and "c51" not in options and "qr" not in options)
            common += "" if "exploration=" in options else f"exploration=constant exploration.start={EPSILON} "
        return list({text.partition("=")[0]: text for text in (common + options).split()}.values())


SMALL = Workload()
WIDE = Workload(hidden=(256, 256), train_every=256, updates=128, steps=16_384)
ATARI = Workload("breakout", (512,), batch=32, warm_up=64, steps=4096, cores=2)
LOGS = Workload("logs", (256, 256), train_every=1, warm_up=0, steps=5120)
NORMED = replace(SMALL, layer_norm=True)
PQN = replace(NORMED, rollouts=True, steps=262_144)
MIX = "agent=qr exploration=noisy optimizer=rmsprop network.layer_norm=true network.dueling=true agent.double=true"


@dataclass(frozen=True)
class Row:
    title: str
    workload: Workload
    options: str  # for dqn-runner alone
    peers: tuple[str, ...] = ("stable_baselines3",)


PARTS = {
    "small": [
        Row("Plain DQN", SMALL, "", ("rejax", "rejax_full", "stable_baselines3", "tianshou")),
        Row("Layer norm", NORMED, "", ("rejax",)),
        Row("`agent=c51`, 51 atoms", SMALL, "agent=c51"),
        Row("`agent=qr`, 32 quantiles", SMALL, "agent=qr"),
        Row("`agent=munchausen`", SMALL, "agent=munchausen"),
        Row("`exploration=noisy`", SMALL, "exploration=noisy"),
        Row("`optimizer=rmsprop`", SMALL, "optimizer=rmsprop"),
        Row("`preset=rainbow`", SMALL, "preset=rainbow"),
        Row("QR with every other option", SMALL, f"{MIX} buffer=[prioritized,nstep]"),
        Row("A loss of one's own", replace(SMALL, steps=32_768), "agent._target_=benchmarks.own_loss.Conservative"),
        Row("`compile=false`", replace(SMALL, steps=8192), "compile=false"),
    ],
    "pqn": [
        Row("`agent=pqn`, on the vector CartPole", replace(PQN, vectorized=True), "", ("rejax",)),
        Row("`agent=pqn`, on single envs", PQN, "", ("rejax",)),
    ],
    "wide": [Row("MLP 256-256, 128 updates every 256 steps", WIDE, "")],
    "logs": [
        Row(f"CQL on logs, MLP 256-256, batch {size}", replace(LOGS, batch=size), "", ("d3rlpy",)) for size in (32, 256)
    ],
    "atari": [Row("Breakout, Nature network, batch 32, two cores", ATARI, "")],
}
