import json
import shutil

import numpy as np
import pytest

from dqn_runner import load_policy
from dqn_runner.envs.make import make_env
from dqn_runner.errors import InputError
from dqn_runner.evaluation.episodes import evaluate, evaluation_pool
from dqn_runner.storage.checkpoints import Checkpoints
from dqn_runner.system.seeding import derive_seed

SPACES = ("env=gym", "env.id=envs_for_tests:Spaces-v0")
MASKED = ("env=gym", "env.id=envs_for_tests:Masked-v0", "env.action_mask=true")
RECURRENT = ("env=memory", "buffer=recurrent", "buffer.sequence.length=4", "buffer.sequence.burn_in=2")
TWO_CHECKPOINTS = ("checkpoint.every=4", "eval.episodes=1")


class Notes:
    def __init__(self):
        self.values, self.actions = [], []

    def before_step(self, pool, values, action):
        self.values.append(values.copy())
        self.actions.append(pool.codec.action(action))

    def after_step(self, steps, over):
        pass


@pytest.mark.parametrize(
    "overrides",
    [
        ("env.frame_stack=3",),
        RECURRENT,
        MASKED,
        (*MASKED, "env.kwargs.inside=true"),
        (*SPACES, "env.kwargs.observation=discrete", "env.kwargs.action=offset"),
        (*SPACES, "env.kwargs.observation=nested", "env.kwargs.action=multi_offset", "env.frame_stack=2"),
    ],
)
@pytest.mark.parametrize("calls", ["act", "q_values act", "act q_values"])
def test_a_users_loop_sees_what_evaluation_sees(saved_run, overrides, calls):
    policy, notes = load_policy(saved_run(*overrides)), Notes()
    pool = evaluation_pool(policy.config.env)
    evaluate(policy, pool, policy.config.eval.model_copy(update={"episodes": 2}), 5, [notes])

    env, actions, values = make_env(policy.config.env), [], []
    for episode in range(2):
        obs, info = env.reset(seed=derive_seed(5, "env", 0, episode))
        policy.reset()
        over = False
        while not over:
            for call in calls.split():
                if call == "act":
                    actions.append(policy.act(obs, info))
                else:
                    values.append(policy.q_values(obs))
            assert env.action_space.contains(actions[-1])
            obs, _, terminated, truncated, info = env.step(actions[-1])
            over = terminated or truncated
    assert np.array_equal(actions, notes.actions)
    assert calls == "act" or np.array_equal(values, notes.values)


def test_q_values_alone_moves_the_state_on_even_when_observations_repeat(saved_run):
    policy, obs = load_policy(saved_run(*RECURRENT)), np.zeros(3, np.float32)
    first, second = policy.q_values(obs), policy.q_values(obs)
    assert not np.array_equal(first, second)
    policy.reset()
    assert np.array_equal(policy.q_values(obs), first)


def test_acting_without_the_mask_warns(saved_run):
    with pytest.warns(UserWarning, match=r"act\(obs, info\)"):
        load_policy(saved_run(*MASKED)).act(0)


@pytest.fixture
def run(saved_run, tmp_path):
    return shutil.copytree(saved_run(*TWO_CHECKPOINTS), tmp_path / "run")


def test_only_the_policy_file_is_read(run):
    shutil.rmtree(run / "checkpoints/replay")
    for path in run.glob("checkpoints/*/state.npz"):
        path.unlink()
    assert load_policy(run).step == 8
    assert load_policy(run / "checkpoints/step_0000000004").step == 4


def test_a_damaged_policy_falls_back_until_none_is_left(run):
    older, newer = sorted(run.glob("checkpoints/*/policy.npz"))
    newer.write_bytes(newer.read_bytes()[:-20])
    with pytest.warns(UserWarning, match="step_0000000004"):
        assert load_policy(run).step == 4
    older.unlink()
    with pytest.raises(InputError, match="damaged"):
        load_policy(run)


def test_checkpoints_that_a_live_run_replaces_meanwhile_are_no_fault(run, monkeypatch):
    listings = iter([[run / "checkpoints/step_0000000002"], Checkpoints(run / "checkpoints").newest_first()])
    monkeypatch.setattr(Checkpoints, "newest_first", lambda self: next(listings))
    assert load_policy(run).step == 8


def test_a_newer_format_is_refused(run):
    manifest = run / "checkpoints/step_0000000008/manifest.json"
    manifest.write_text(json.dumps({**json.loads(manifest.read_text()), "format_version": 99}))
    with pytest.raises(InputError, match="Upgrade"):
        load_policy(run)


@pytest.mark.parametrize(
    "save", [lambda file, array: np.savez(file, index=array), lambda file, array: array.dump(file)]
)
def test_a_pickle_is_never_run(run, bomb, save):
    save(run / "checkpoints/best.npz", np.array([bomb]))
    with pytest.raises(InputError, match=r"best\.npz is damaged"):
        load_policy(run, best=True)
