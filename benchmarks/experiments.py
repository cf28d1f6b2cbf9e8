"""The learning experiments: what is run, and what is read from each run."""

import io
import json
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks import deep_sea, small_presets
from benchmarks.opponents import any_move, lost_games, searching, wins_and_blocks, won_games
from dqn_runner.analysis.atari import random_and_human
from dqn_runner.cli.evaluate import main as dqn_eval

FOLDER = Path("outputs/results")
TRACES = FOLDER / "mountaincar-traces"

Measure = Callable[[Path], float]


@dataclass(frozen=True)
class Row:
    name: str  # its folder
    overrides: str
    seeds: int
    panel: str  # rows of one panel share a plot
    reference: str = ""
    beside_sb3: bool = False  # its default DQN is run too
    first_seed: int = 0

    @property
    def all_seeds(self) -> range:
        return range(self.first_seed, self.first_seed + self.seeds)


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    method: str
    rows: Sequence[Row]
    columns: dict[str, Measure]
    curve: str = "eval_return_mean"
    alone: bool = False  # one run at a time
    on_gpu: bool = False  # it is left out where there is none
    prepare: Callable[[], None] = field(default=lambda: None)


def evaluate(run: Path, flags: str) -> dict[str, Any]:
    with redirect_stdout(io.StringIO()) as printed:
        if dqn_eval([str(run), "--json", *flags.split()]):
            raise SystemExit(f"dqn-eval failed on {run}")
    return json.loads(printed.getvalue())


def fresh(flags: str, key: str = "return_mean", scale: float = 1) -> Measure:
    return lambda run: scale * evaluate(run, flags)[key]


def success(flags: str = "") -> Measure:
    return fresh(f"--episodes 300 {flags}", "success_rate", 100)


def summary(key: str) -> Measure:
    return lambda run: json.loads((run / "summary.json").read_text())[key]


def took_the_risk(run: Path) -> float:
    returns = evaluate(run, "--episodes 100")["returns"]
    return 100 * sum(value != 1 for value in returns) / len(returns)


def own_return(run: Path) -> float:
    found = evaluate(run, "--episodes 100 eval.max_steps=2000")
    return found.get("raw_return_mean", found["return_mean"])


@cache
def whole_games(run: Path) -> float:
    return evaluate(run, "--episodes 30")["return_mean"]


def anchors(env_id: str) -> tuple[float, float]:
    found = random_and_human({"id": env_id})
    assert found is not None
    return found


def human_normalised(run: Path) -> float:
    random, human = anchors(json.loads((run / "summary.json").read_text())["env_id"])
    return 100 * (whole_games(run) - random) / (human - random)


def atari(game: str, env: str, seeds: int = 1, *, sticky: bool = False) -> Row:
    reference = "random {:,g}, human {:,g}".format(*anchors(f"ALE/{game}-v5"))
    name, extra = (f"{game.lower()}-sticky", " env.sticky=0.25") if sticky else (game.lower(), "")
    return Row(name, f"{env} preset=laptop{extra}", seeds, game, reference, first_seed=23)


def alarms(run: Path) -> float:
    return (run / "run.log").read_text().count("may not be learning")


def record_traces() -> None:
    if not TRACES.exists():
        evaluate(FOLDER / "mountaincar" / "0", f"--best --episodes 30 --epsilon 0.05 --record {TRACES}")


GROUPS = "agent=c51", "agent=qr", "agent=a2c", "exploration=noisy", "exploration=param_noise", "preset=rainbow"

UNITS = "env.wrappers=[{_target_:benchmarks.other_units.OtherUnits}]"
UNSEEN = {  # the overrides after `env=gym`, and what is required at 100,000 steps
    "CartPole": ("env.id=CartPole-v1", "450"),
    "CartPole in other units": (f"env.id=CartPole-v1 {UNITS}", "450"),
    "Acrobot": ("env.id=Acrobot-v1", "-100"),
    "LunarLander": ("env.id=LunarLander-v3", "100"),
    "Taxi": ("env.id=Taxi-v4", "7"),
    "FrozenLake": ("env.id=FrozenLake-v1", "0.65"),
    "Pendulum": ("env.id=Pendulum-v1 env.action_bins=7", "-200"),
    "Empty": ("env.id=MiniGrid-Empty-5x5-v0", "0.9"),
    "DoorKey": ("env.id=MiniGrid-DoorKey-5x5-v0", "0.9"),
    "FlappyBird": ("env.id=flappy_bird_gymnasium:FlappyBird-v0 env.kwargs.use_lidar=false", "30"),
    "MountainCar": ("env.id=MountainCar-v0", ""),
}
SEEDS = {"LunarLander": 7}  # some runs settle for hovering, so three say little
MINATAR = {"Asterix": "17", "Breakout": "10", "Freeway": "50", "Seaquest": "20", "SpaceInvaders": "44"}

ONE_LAYOUT = "env.wrappers=[{_target_:minigrid.wrappers.ReseedWrapper,seeds:[${seed}]}]"
CORRIDOR = f"env=gym env.id=MiniGrid-KeyCorridorS3R2-v0 {ONE_LAYOUT} threads=1"

SMALL = "env=minatar num_envs=8 agent.train_every=8 optimizer.lr=5e-4 eval.episodes=20 eval.max_steps=1000"
PREDICTING = f"{SMALL} network.hidden=[128] agent.updates=1 agent.augment=none"
DRQ = "preset=drq agent.double=false overlap=false threads=1"
DRQ_SCORES = {"Boxing": "9.0 (3.3 to 18.4)", "Breakout": "19.8 (9.7 to 120)", "Pong": "-9.1 (-20.5 to 19.0)"}
ON_GPU = "device=cuda compile=true eval.episodes=0"
MINATAR_RETURN = fresh("--episodes 100 eval.max_steps=2500")

TABLES = [
    Table(
        "defaults",
        "The defaults of `env=gym`",
        "The final policy on 100 fresh episodes of at most 2,000 steps. In other units, CartPole's observations are "
        "scaled by 0.001 to 10,000 and shifted, and its rewards are 1,000 times as large; the score is in the first "
        "units. Alarms count the run's warnings that it may not be learning. Seeds below 20 were seen in tuning, so "
        "these start there. Stable-Baselines3 is its default DQN on seed 0 alone, with "
        "the same action bins, and `FlatObsWrapper` on MiniGrid.",
        [
            Row(
                f"gym-{name.lower().replace(' ', '-')}",
                f"env=gym {typed}",
                SEEDS.get(name, 3),
                "",
                goal and f"goal {goal}",
                True,
                20,
            )
            for name, (typed, goal) in UNSEEN.items()
        ],
        {"Return": own_return, "Alarms": alarms},
    ),
    Table(
        "grids",
        "More small grids",
        "The same defaults and measure, on seeds 20 to 24. These tasks were seen in tuning, with other seeds.",
        [
            Row(f"grid-{task.lower()}", f"env=gym env.id=MiniGrid-{task}-v0", 5, "", "goal 0.8", first_seed=20)
            for task in ("DoorKey-6x6", "LavaGapS6", "GoToDoor-5x5")
        ],
        {"Return": own_return, "Alarms": alarms},
    ),
    Table(
        "classic",
        "Classic control",
        "Each run's best policy, scored greedily on 100 fresh episodes. The reference is the RL Baselines3 Zoo's DQN.",
        [
            Row("cartpole", "env=cartpole", 5, "CartPole", "500 at 50k steps"),
            Row("acrobot", "env=acrobot", 5, "Acrobot", "-76.6 at 100k"),
            Row("mountaincar", "env=mountaincar", 5, "MountainCar", "-100.8 at 120k"),
            Row("lunarlander", "env=lunarlander", 5, "LunarLander", "154 at 100k"),
        ],
        {"Return": fresh("--best --episodes 100")},
    ),
    Table(
        "agents",
        "Agents and exploration",
        "Only the group is chosen. A run stops once an evaluation reaches its goal, so the steps say how soon.",
        [
            Row(f"{env}-{group.partition('=')[2]}", f"env={env} {group} stop_at_return={goal}", 1, panel)
            for env, goal, panel in (("cartpole", 475, "CartPole"), ("acrobot", -119, "Acrobot"))
            for group in GROUPS
        ],
        {"Best evaluation": summary("best_eval_return_mean")},
    ),
    Table(
        "methods",
        "IQN, Munchausen and PQN",
        "Only the agent is chosen. The final policy on 100 fresh episodes.",
        [
            Row(f"{env}-{agent}", f"env={env} agent={agent}", 3, panel)
            for env, panel in (("cartpole", "CartPole"), ("acrobot", "Acrobot"))
            for agent in ("iqn", "munchausen", "pqn")
        ],
        {"Return": fresh("--episodes 100")},
    ),
    Table(
        "replay",
        "Hindsight and recurrence",
        "The final policy on 300 fresh episodes. Bit-flip has 15 bits; on the memory task, chance is 50%.",
        [
            Row("bitflip-her", "env=bitflip buffer=her", 3, "Bit-flip"),
            Row("bitflip-uniform", "env=bitflip buffer=uniform", 3, "Bit-flip"),
            Row("memory-recurrent", "env=memory buffer=recurrent", 3, "Memory"),
            Row("memory-uniform", "env=memory buffer=uniform", 3, "Memory"),
        ],
        {"Success, %": success()},
        curve="eval_success_rate",
    ),
    Table(
        "bits",
        "Hindsight on more bits",
        "The final policy on 300 fresh episodes.",
        [Row("bitflip-40", "env=bitflip buffer=her env.kwargs.bits=40 total_steps=2e6", 3, "Bit-flip", "goal 95")],
        {"Success, %": success(), "Alarms": alarms},
        curve="eval_success_rate",
    ),
    Table(
        "fetch",
        "Hindsight for language",
        "The final policy on 300 fresh episodes, at epsilon 0.05, with missions that it trained on and with the two "
        "held out. A room has 10 objects, of which one is wanted.",
        [Row(f"fetch-{name}", f"env=fetch buffer={name}", 3, "Fetch") for name in ("uniform", "her", "learned_her")],
        {"Seen, %": success(), "Held out, %": success("env.kwargs.split=held_out")},
        curve="eval_success_rate",
    ),
    Table(
        "chain",
        "Parameter noise on the 20-state chain",
        "The far end pays 10 an episode, the near end 0.027. A run stops once its greedy policy gets the 10. "
        "Epsilon-greedy sometimes gets there too, so this table has ten seeds.",
        [
            Row(f"chain-{name}", f"env=chain exploration={name} stop_at_return=9.99", 10, "Chain")
            for name in ("param_noise", "linear")
        ],
        {"Best evaluation": summary("best_eval_return_mean")},
    ),
    Table(
        "deep_sea",
        "Deep sea",
        "Each seed has a mapping of its own. A run stops once a tenth of all its episodes have found the treasure, "
        "which is bsuite's test, or else after 3,000 episodes at size 20 and 10,000 at size 30.",
        [
            Row(
                f"sea-{agent}-{size}",
                f"env=deep_sea agent={agent} env.kwargs.size={size} env.kwargs.mapping_seed=${{seed}} "
                f"total_steps={size * episodes} callbacks=[{{_target_:benchmarks.deep_sea.UntilSolved}}]",
                1 if (agent, size) == ("dqn", 30) else 3,
                "",
                first_seed=20,
            )
            for agent in ("bootstrapped", "dqn")
            for size, episodes in ((20, 3000), (30, 10_000))
        ],
        {"Episodes": deep_sea.episodes, "Treasures": deep_sea.treasures},
    ),
    Table(
        "corridor",
        "A bonus for novelty",
        "The defaults of `env=gym`, on seeds 23 to 27. The one reward, of up to 1, needs a key to be fetched, a door "
        "unlocked, the key dropped and a ball picked up. Each seed keeps one layout of its own for all episodes. The "
        "task was chosen, and the bonus tuned, on other seeds. A run stops once its greedy policy scores 0.8.",
        [
            Row(f"corridor-{name}", f"{CORRIDOR} bonus={name} stop_at_return=0.8", 5, "KeyCorridor", first_seed=23)
            for name in ("rnd", "none")
        ],
        {"Return": summary("eval_return_mean")},
    ),
    Table(
        "predicting",
        "SPR and BBF, small",
        "MinAtar's Breakout, where random play scores 0.5: the final policy on 100 fresh episodes. Images are not "
        "shifted, as one cell is a tenth of this game. The prediction loss and the spread of its targets are those of "
        "the last 5,000 steps. Features that had collapsed would have a spread of 0, and one guess for all steps "
        "would then do as well as the predictions. BBF resets at steps 34,000 and 66,000.",
        [
            Row("small-spr", f"preset=spr {PREDICTING} total_steps=60000 eval.every=5000", 1, "SPR", first_seed=20),
            Row(
                "small-bbf",
                f"preset=bbf {PREDICTING} total_steps=98000 eval.every=2000 network.convolutions.scale=1 "
                "agent.resets.every=4000 agent.resets.count=2 agent.anneal.updates=1000",
                1,
                "BBF",
                first_seed=20,
            ),
        ],
        {
            "Return": MINATAR_RETURN,
            "Prediction loss": small_presets.last("spr_loss"),
            "Its peak": small_presets.peak("spr_loss"),
            "That of one guess": small_presets.constant_guess,
            "Spread": small_presets.last("spr_spread"),
        },
    ),
    Table(
        "btr",
        "BTR, small",
        "The same game and measure.",
        [
            Row(
                "small-btr",
                f"preset=btr {SMALL} total_steps=80000 eval.every=5000 network.convolutions.scale=1 "
                "network.dueling_streams=128 buffer.capacity=80000 agent.batch_size=32 agent.learning_starts=2000 "
                "agent.target_every=100 exploration.points=[[0,1],[10000,0.01]]",
                1,
                "BTR",
                first_seed=20,
            )
        ],
        {"Return": MINATAR_RETURN},
    ),
    Table(
        "gamble",
        "Risk",
        "The safe action pays 1. The risky one pays 4 with probability 0.8 and otherwise -6, so its mean is 2 and its "
        "CVaR is 4 - 2/alpha: it is the better one above alpha = 2/3.",
        [
            *(Row(f"gamble-{a}", f"env=gamble agent=cvar agent.alpha={a}", 1, "") for a in (0.25, 0.6, 0.75, 1.0)),
            Row("gamble-dqn", "env=gamble agent=dqn", 1, ""),
        ],
        {"Risky choices, %": took_the_risk},
    ),
    Table(
        "traces",
        "Learning from traces",
        "The traces are 30 episodes of the best policy of MountainCar's seed 0 above, at epsilon 0.05. "
        "A run stops at the first evaluation of -130 or better. DQfD makes 5,000 updates before its first step.",
        [
            Row(f"traces-{name}", f"env=mountaincar eval.every=2500 stop_at_return=-130 {extra}", 3, "MountainCar")
            for name, extra in (
                ("dqfd", f"agent=dqfd buffer.preload={TRACES}"),
                ("with", f"buffer.preload={TRACES}"),
                ("without", ""),
            )
        ],
        {"Best evaluation": summary("best_eval_return_mean")},
        prepare=record_traces,
    ),
    Table(
        "tictactoe",
        "Tic-tac-toe by self-play",
        "The final policy, from both sides, against every possible opponent: the whole game tree is walked.",
        [Row("tictactoe", "env=tictactoe", 3, "Tic-tac-toe", "goal 0")],
        {"Ways to beat it": lost_games},
        curve="eval_win_rate",
    ),
    Table(
        "connect4",
        "Connect Four by self-play",
        "The share of games that the final policy wins, with each side in turn; a draw is no win. The blocker takes a "
        "win and blocks a loss, and otherwise moves at random. The searches choose at random among their best moves. "
        "There are 1,000 games against each, and 200 against the deeper search.",
        [Row("connect-four", "env=connect_four", 3, "Connect Four", "goals 98 and 70")],
        {
            "Random, %": won_games(any_move, 1000),
            "Blocker, %": won_games(wins_and_blocks, 1000),
            "Two moves deep, %": won_games(searching(2), 1000),
            "Four moves deep, %": won_games(searching(4), 200),
        },
        curve="eval_win_rate",
    ),
    Table(
        "minatar",
        "MinAtar",
        "The final policy on 100 fresh greedy episodes of at most 2,500 steps. The reference is its authors' DQN after "
        "5 million steps: a training return at epsilon 0.1, read from their plot (Young and Tian, 2019). Seed 0 was "
        "seen in tuning PQN, so its runs have seed 1.",
        [
            Row(f"{game.lower()}-{name}", f"env=minatar env.id=MinAtar/{game}-v0 {agent}", 1, game, goal, False, seed)
            for game, goal in MINATAR.items()
            for name, agent, seed in (("pqn", "agent=pqn", 1), ("replay", "", 0))
        ],
        {"Return": MINATAR_RETURN, "Alarms": alarms},
    ),
    Table(
        "vizdoom",
        "ViZDoom",
        "The final policy on 100 fresh episodes.",
        [Row("vizdoom", "env=vizdoom", 3, "ViZDoom Basic")],
        {"Return": fresh("--episodes 100"), "Random policy": fresh("--episodes 30 --epsilon 1")},
    ),
    Table(
        "atari",
        "Atari with `preset=laptop`",
        "The final policy on 30 fresh whole games: unclipped scores, no sticky actions unless shown, up to 30 no-ops "
        "at the start, epsilon 0.01, at most 108,000 frames. Each run has both cores to itself. The recipe was tuned "
        "on Pong and Breakout with seeds below 23, so seeds start there. A cell with one score is one seed. A larger "
        "`buffer.capacity` or a lower `agent.anneal.n_step` gains on Breakout and loses on Pong. The machine's speed "
        "varied by a third between runs, so compare times only in pairs: run next to the recipe of c1ea074, with "
        "sticky actions, this one trained in 90 to 98% of its time on Pong (3 pairs) and 94 to 99% on Breakout "
        "(2 pairs). Random and human scores are those of Wang et al., 2016.",
        [
            atari("Pong", "env=pong", 5, sticky=True),
            atari("Breakout", "env=breakout", 5, sticky=True),
            atari("Pong", "env=pong"),
            atari("Breakout", "env=breakout"),
            *(atari(game, f"env=atari env.id=ALE/{game}-v5") for game in ("Boxing", "Qbert", "SpaceInvaders")),
        ],
        {"Score": whole_games, "Human-normalised, %": human_normalised, "Alarms": alarms},
        alone=True,
    ),
    Table(
        "drq",
        "DrQ on Atari-100k",
        "The whole protocol: 100,000 steps, and then 100 games at epsilon 0.001. The target is copied after each "
        "update, so `agent.double=false` saves a pass and changes no bit. The runs shared two cores with others. The "
        "reference is the published mean, and the range of the 100 runs of Agarwal et al., 2021, as the repository of "
        "Micheli et al., 2023, keeps them.",
        [
            Row(f"drq-{game.lower()}", f"env=atari env.id=ALE/{game}-v5 {DRQ}", seeds, "", score, first_seed=20)
            for (game, score), seeds in zip(DRQ_SCORES.items(), (2, 1, 1), strict=True)
        ],
        {"Score": summary("eval_return_mean")},
    ),
    Table(
        "gpu",
        "SPR and BTR on a GPU",
        "The final policy on 100 fresh whole games, at its preset's epsilon. SPR has its whole budget, and BTR a "
        "twentieth. BTR's references are its authors' evaluations at 2, 2.25 and 2.5 million steps, from the "
        "`results.csv` of their repository.",
        [
            Row("spr-boxing", f"env=atari env.id=ALE/Boxing-v5 preset=spr {ON_GPU}", 1, "", "35.7", first_seed=20),
            Row(
                "btr-breakout",
                f"env=breakout preset=btr total_steps=2500000 amp=true {ON_GPU}",
                1,
                "",
                "281, 173, 173",
                first_seed=20,
            ),
        ],
        {"Score": fresh("--episodes 100 device=auto")},
        on_gpu=True,
    ),
]
