import json
from collections import deque

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from run_tools import settings

from dqn_runner import load_policy, train
from dqn_runner.cli.export import main

MIXED = spaces.Dict(
    {
        "state": spaces.Box(-3, 9, (2, 2), np.float64),
        "view": spaces.Box(0, 255, (40, 38, 3), np.uint8),
        "grid": spaces.Box(1, 4, (5, 6, 2), np.int32),
        "parts": spaces.Tuple([spaces.Discrete(4, start=-1), spaces.MultiDiscrete([3, 5], start=[1, 2])]),
        "lamps": spaces.MultiBinary(3),
    }
)


class Noise(gym.Env):
    action_space = spaces.Discrete(3, start=2)

    def __init__(self, space):
        self.observation_space = space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(1000)))
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), float(action), bool(self.np_random.random() < 0.1), False, {}


class Moody(torch.nn.Linear):
    def __init__(self, shape):
        super().__init__(shape[0], 4)

    def forward(self, x):
        return super().forward(x) if x.sum() > 0 else -super().forward(x)


def leaves(obs, path=()):
    if not isinstance(obs, dict | tuple):
        return {"/".join(path) or "obs": obs}
    parts = obs.items() if isinstance(obs, dict) else enumerate(obs)
    return {name: leaf for key, part in parts for name, leaf in leaves(part, (*path, str(key))).items()}


def trained(folder, overrides, space=None):
    texts = settings("total_steps=40 eval.episodes=0 eval.every=0", overrides, f"run_dir={folder}")
    function = (lambda: Noise(space)) if space else None
    train([text for text in texts if not text.startswith("eval.") or "episodes" in text], env=function, quiet=True)
    return load_policy(folder, env=function)


@pytest.mark.parametrize(
    ("overrides", "space"),
    [
        ("agent=iqn network.normalize=true", None),
        ("agent=cvar agent.alpha=0.3 buffer=recurrent env.frame_stack=2", None),
        ("agent=dqn agent.squash=true buffer=recurrent network.core=gru network.rescale=true env.frame_stack=3", MIXED),
        ("agent=c51 env=breakout env.id=ALE/Breakout-v5 exploration=noisy network.dueling=true", None),
        ("agent=qr network=impala", spaces.Box(0, 255, (2, 20, 20, 3), np.uint8)),
        ("agent=munchausen env.id=Blackjack-v1", None),
        ("agent=pqn num_envs=2 buffer.n_step=4 agent.minibatches=2", spaces.Discrete(5)),
        ("agent=a2c", None),
    ],
)
def test_onnx_runtime_gives_the_policys_values_on_real_episodes(tmp_path, overrides, space):
    policy = trained(tmp_path / "run", overrides, space)
    assert main([str(tmp_path / "run"), str(tmp_path / "p.onnx")]) == 0
    session = onnxruntime.InferenceSession(tmp_path / "p.onnx")
    types = {port.name: port.type[7:-1].replace("float", "float32") for port in session.get_inputs()}
    actions = json.loads(session.get_modelmeta().custom_metadata_map["actions"])
    env, depth, over, seen = policy.make_env(), policy.config.env.frame_stack, True, set()
    for step in range(25):
        if over:
            obs, _ = env.reset(seed=step)
            frames, state = deque([leaves(obs)] * depth, depth), np.zeros((2, policy.network.state_size), np.float32)
            policy.reset()
        stacked = {name: [frame[name] for frame in frames] if depth > 1 else frames[0][name] for name in frames[0]}
        feed = {"obs/state" if name == "state" else name: [value] * 2 for name, value in stacked.items()}
        feed = {name: np.array(value, types[name]) for name, value in feed.items()}
        values, *after = session.run(None, feed | ({"state": state} if state.size else {}))
        state = after[0] if after else state
        np.testing.assert_allclose(values[1], policy.q_values(obs), rtol=1e-4, atol=1e-5)
        assert policy.act(obs) == actions[values[1].argmax()]
        seen.add(values.tobytes())
        obs, _, *ends, _ = env.step(actions[step % len(actions)])
        frames.append(leaves(obs))
        over = any(ends)
    assert len(seen) > 3


@pytest.mark.parametrize(
    ("overrides", "space", "named"),
    [
        ("", spaces.Dict(order=spaces.Text(3)), "'order' is text"),
        ("network._target_=__main__.Moody", None, "Moody cannot be exported"),
    ],
)
def test_what_cannot_be_exported_is_refused_by_name(tmp_path, capsys, monkeypatch, overrides, space, named):
    monkeypatch.setattr("__main__.Moody", Moody, raising=False)
    trained(tmp_path / "run", overrides, space)
    assert main([str(tmp_path / "run"), str(tmp_path / "p.onnx")]) == 2
    assert named in capsys.readouterr().err
    assert not (tmp_path / "p.onnx").exists()
