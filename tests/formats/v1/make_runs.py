"""Made `runs/`, with b0772e1 installed. Run it from this folder, in a loopback-only network namespace.

    PYTHONPATH=programs python make_runs.py [NAME ...]

Beside each run, `expected.json` has the overrides, and the Q-values along some steps of a seeded episode.
"""

import json
import re
import sys
from pathlib import Path

from dqn_runner import load_policy, train
from dqn_runner.envs.make import make_env

SHARED = """
env=gym env.id=CartPole-v1 network.hidden=[8] threads=1 total_steps=80 log_every=20 buffer.capacity=400
agent.batch_size=4 agent.learning_starts=20 agent.target_every=25 exploration.steps=60 optimizer.lr=0.01
eval.every=40 eval.episodes=1 eval.max_steps=12
"""
SIGNS = "env.id=released_parts:Signs-v0 env.max_words=2"
RUNS = {
    "dqn": "network.dueling=true",
    "squash": "agent.squash=true network.layer_norm=true optimizer=rmsprop",
    "c51": "agent=c51 agent.atoms=11 agent.v_min=0 agent.v_max=20",
    "qr": "agent=qr agent.quantiles=5 optimizer=adamw",
    "cvar": "agent=cvar agent.quantiles=5 agent.alpha=0.4",
    "a2c": "agent=a2c num_envs=4 buffer.n_step=3",
    "noisy": "exploration=noisy",
    "param_noise": "exploration=param_noise num_envs=2",
    "rainbow": "preset=rainbow",
    "recurrent": "preset=r2d2 network.core=gru network.core_size=4 buffer.sequence.length=4",
    "prioritized": "buffer=prioritized env.frame_stack=2",
    "her_goals": "buffer=her env.id=dqn_runner/BitFlip-v0 env.kwargs.bits=4",
    "her_missions": f"buffer=her {SIGNS} optimizer=sgd eval.episodes=0",
    "learned_her": f"buffer=learned_her {SIGNS} optimizer=sgd eval.episodes=0",
    "atari": "env=breakout env.id=ALE/Breakout-v5 network=small_cnn buffer=compressed optimizer=sgd eval.episodes=0",
    "table": f"{SIGNS} env.kwargs.shape=[38,39] network=small_cnn optimizer=sgd eval.episodes=0",
    "stacked_pictures": f"{SIGNS} env.kwargs.shape=[2,8,8,3] env.kwargs.dtype=uint8",
    "normalized": "env.wrappers=[{_target_:gymnasium.wrappers.NormalizeObservation},"
    "{_target_:gymnasium.wrappers.NormalizeReward}]",
    "documented_classes": "agent._target_=released_parts.SoftDQN +agent.temperature=0.5 buffer=prioritized "
    "network._target_=released_parts.Encoder +network.width=6 network.hidden=[] "
    "env.wrappers=[{_target_:released_parts.FadingBonus,bonus:0.1}]",
    "tuple_batch": "agent._target_=released_parts.Scaled",
    "own_agent": "agent._target_=released_parts.Ensemble +agent.atoms=3",
    "own_on_policy": "agent._target_=released_parts.Reinforce buffer.n_step=4",
    "own_c51": "agent._target_=released_parts.DoubledC51 agent.squash=true",
    "own_qr": "agent._target_=released_parts.DoubledQR agent=qr agent.quantiles=3",
    "own_cvar": "agent._target_=released_parts.DoubledCVaR",
    "own_a2c": "agent._target_=released_parts.DoubledA2C buffer.n_step=4",
    "distributed": "distributed=sync distributed.round_steps=10 agent.learning_starts=8",
}


def make(name):
    folder = Path("runs", name)
    overrides = list({text.partition("=")[0]: text for text in f"{SHARED} {RUNS[name]}".split()}.values())
    train([*overrides, f"run_dir={folder}"], quiet=True)
    log = folder / "run.log"
    log.write_text(re.sub(r"(process \d+ on) \S+", r"\1 localhost", log.read_text()))

    policy = load_policy(folder)
    env, values = make_env(policy.config.env), []
    obs, _ = env.reset(seed=0)
    for step in range(6):
        values.append(policy.q_values(obs).tolist())
        obs, *_ = env.step(step % 2)
    (folder / "expected.json").write_text(json.dumps({"overrides": overrides, "q_values": values}) + "\n")


if __name__ == "__main__":
    for name in sys.argv[1:] or RUNS:
        make(name)
