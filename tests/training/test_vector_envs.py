"""Users' own vector envs."""

import itertools
import json
from contextlib import ExitStack, closing
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from envs_for_tests import OBSERVATIONS, Spaces, assert_same, env_config
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from run_tools import TEXTBOOK, advance, assert_resumes_exactly, compose, resume, run, series, settings, stopped
from step_tools import step_each
from toy_envs import Corridor, Everything
from vector_envs import MODES, Tracks

from dqn_runner import load_policy, train
from dqn_runner.build import CPU, build_loop, build_pool
from dqn_runner.cli import evaluate
from dqn_runner.cli.run import main
from dqn_runner.envs import given
from dqn_runner.envs.opening import open_pool
from dqn_runner.envs.vector import pool as vector_pool
from dqn_runner.envs.vector import record
from dqn_runner.errors import InputError, RunError, RunWarning

TRACKS = "env.id=vector_envs:Tracks-v0 num_envs=3"
KINDS = [f"env.kwargs.mode={mode} {more}" for mode in MODES for more in ("", "env.kwargs.device=cpu")]
SHORT = ("total_steps=72", "env.id=Given")


def side_by_side(make, mode):
    return lambda num_envs: SyncVectorEnv([make] * num_envs, autoreset_mode=mode)


def train_on(function, folder, *options):
    return train(settings(*options, f"run_dir={folder}"), env=function, quiet=True)


def tracks(name="Tracks", num_envs=3, seed=0, **kwargs):
    return open_pool(env_config(f"vector_envs:{name}-v0", kwargs=kwargs, frame_stack=2), num_envs, seed)


def play(pool, count):
    return [(step_each(pool, [t % 2] * pool.num_envs), pool.obs["obs"].copy()) for t in range(count)]


@pytest.mark.parametrize("kind", KINDS)
def test_the_replay_holds_each_true_step_and_no_other(build, kind):
    options = "buffer.n_step=2 agent.gamma=0.5 env.frame_stack=2 buffer.capacity=300 exploration.end=1"
    loop = build(TEXTBOOK, TRACKS, kind, options, "agent.train_every=0")
    finished = advance(loop, 90)
    assert {(each.episode.length, each.episode.truncated, each.episode.info["is_success"]) for each in finished} == {
        (2, False, 1),
        (3, True, 0),
        (4, False, 1),
    }
    store, (batch, keys), seen = loop.learner.memory.store, loop.learner.memory.sample(2000, 0), set()
    for now, after, row, *found in zip(*np.split(batch.obs["obs"], 2), keys.rows, *batch[2:4], strict=True):
        env, t, episode = now[-1]
        steps = int(min(2, env + 2 - t))
        assert now.tolist() == [[env, max(t - 1, 0), episode], [env, t, episode]]
        assert after.tolist() == [[env, t + steps - 1, episode], [env, t + steps, episode]]
        rewards = [(t + k + 1) * (1 + store.action[row + k] / 2) for k in range(steps)]
        ends = t + steps == env + 2 and env != 1
        assert found == [rewards[0] + 0.5 * sum(rewards[1:]), 0 if ends else 0.5**steps]
        seen.add((env, t))
    assert seen == {(env, t) for env in range(3) for t in range(env + 2)}


def test_a_rollout_leaves_out_the_steps_spent_on_resets(build):
    loop, batches = build(TEXTBOOK, TRACKS, "agent=a2c num_envs=2 buffer.n_step=4 agent.gamma=0.5"), []
    loop.learner._update = lambda batch, step: batches.append(batch)
    loop.collector.actor.act = lambda obs, step: np.zeros(2, int)
    advance(loop, 8)
    now, after = np.split(batches[0].obs["obs"][:, 0, :2], 2)
    found = np.column_stack([now, after[:, 1], batches[0].returns, batches[0].discounts]).tolist()
    assert found == [
        *([0, 0, 2, 2, 0], [1, 0, 3, 2.75, 0.125]),
        *([0, 1, 2, 2, 0], [1, 1, 3, 3.5, 0.25]),
        [1, 2, 3, 3, 0.5],
        [0, 0, 1, 1, 0.5],
    ]


@pytest.mark.parametrize("agent", ["agent=dqn agent.target_every=50", "agent=pqn agent.lam=0 buffer.n_step=8"])
@pytest.mark.parametrize("mode", MODES)
def test_it_learns_the_true_values(tmp_path, mode, agent):
    options = "num_envs=8 total_steps=6000 agent.gamma=0.5 exploration.end=1 eval.episodes=0 network.hidden=[32]"
    schedule = "optimizer.schedule.steps=6000 optimizer.lr=0.01 log_every=0 checkpoint.every=0 agent.batch_size=32"
    train_on(side_by_side(Corridor, mode), tmp_path, "env.id=Corridor", options, schedule, agent)
    policy = load_policy(tmp_path)
    np.testing.assert_allclose([policy.q_values(cell) for cell in range(4)], Corridor.true_values(0.5), atol=0.04)


@pytest.mark.parametrize(
    ("mode", "options"),
    list(
        zip(
            itertools.cycle(MODES),
            [
                "agent=dqn buffer=[prioritized,nstep,compressed] env.frame_stack=2",
                "agent=c51 buffer=her",
                "agent=qr buffer=learned_her",
                "agent=cvar buffer=[recurrent,her] buffer.sequence.length=3",
                "agent=iqn buffer=her goals",
                "agent=munchausen exploration=param_noise buffer=her goals",
                "agent=pqn buffer.n_step=4",
                "agent=a2c",
                "agent=dqn buffer=recurrent buffer.sequence.length=3 exploration=ladder",
                "agent=a2c buffer.n_step=1 num_envs=1",
            ],
        )
    ),
)
def test_every_agent_and_buffer_obeys_masks_and_resumes_exactly(tmp_path, mode, options):
    function = side_by_side(lambda: Everything("goals" in options), mode)
    typed = (
        *SHORT,
        "env.action_mask=true num_envs=3 network=small_cnn network.core_size=4",
        options.replace("goals", ""),
    )
    whole = train_on(function, tmp_path / "whole", *typed)
    with stopped(13):
        train_on(function, tmp_path / "cut", *typed)
    cut = train([f"resume={tmp_path / 'cut'}"], env=function, quiet=True)
    assert whole["updates"] > 0
    assert (cut["weights_sha256"], cut["eval_return_mean"]) == (whole["weights_sha256"], whole["eval_return_mean"])
    assert (tmp_path / "cut/metrics.jsonl").read_text() == (tmp_path / "whole/metrics.jsonl").read_text()


@pytest.mark.parametrize(
    "options",
    [
        *(f"{TRACKS} {kind}" for kind in KINDS[::3]),
        "env.check_bounds=false "  # Gymnasium 1.1 keeps the bounds from before normalising
        "env.vectorized=true num_envs=4 env.wrappers=[{_target_:gymnasium.wrappers.vector.NormalizeObservation},"
        "{_target_:gymnasium.wrappers.vector.NormalizeReward}]",
        "env=breakout env.id=ALE/Breakout-v5 env.vectorized=true num_envs=2 network=small_cnn env.max_episode_steps=9",
    ],
)
def test_an_ids_own_vector_env_resumes_exactly(tmp_path, options):
    assert_resumes_exactly(tmp_path, options, 17)
    assert "not exact" not in (tmp_path / "cut/run.log").read_text()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("name", "late"), [("Tracks", True), ("Saving", True), ("SavingTooLittle", False)])
def test_a_pool_comes_back_at_any_moment(monkeypatch, name, late, mode):
    """`late` says whether it still does once the history is too long to keep for an env with a `state_dict`."""
    monkeypatch.setattr(vector_pool, "MARK_EVERY", 7)
    monkeypatch.setattr(record, "MAX_HISTORY", 45)
    original = tracks(name, mode=mode)
    play(original, 1)
    for count in (1, 2, 3, 5, 7, 11, 13, 9):
        state, restored = original.state_dict(), tracks(name, seed=5, mode=mode)
        assert restored.load_state_dict(state) == []
        assert_same(play(restored, count), play(original, count))
        assert_same(restored.state_dict(), original.state_dict())
    assert tracks(name, mode=mode).load_state_dict(original.state_dict()) == ([] if late else [0, 1, 2])
    assert (len(original.state_dict()["envs"]["history"]["actions"]) < 45) == (name != "Tracks")


@pytest.mark.parametrize("stop_at", [21, 22, 23])
def test_one_that_cannot_be_replayed_says_so_and_spoils_no_step(tmp_path, build, stop_at):
    options = TRACKS, "env.id=vector_envs:Unseeded-v0 buffer.n_step=3 buffer.capacity=400"
    with stopped(stop_at):
        run(tmp_path, *options)
    resume(tmp_path)
    assert "3 env(s) did not come back" in (tmp_path / "run.log").read_text()

    first, config = build(*options), compose(*options)
    advance(first, 3 * stop_at)
    with ExitStack() as cleanup:
        second = build_loop(config, 0, build_pool(config, 0, cleanup), CPU, cleanup)
        assert second.load(first.save(tmp_path / "segments")[0], tmp_path / "segments")
        advance(second, 120)
    members = second.learner.memory.sampler.state_dict()["members"]
    assert len(set(members)) == len(members)
    now, after = np.split(second.learner.memory.sample(1000, 0)[0].obs["obs"][:, 0], 2)
    assert (now[:, 2] == after[:, 2]).all()
    assert (after[:, 1] > now[:, 1]).all()


def test_a_history_past_the_limit_is_dropped_with_a_word(monkeypatch):
    monkeypatch.setattr(record, "MOST_ACTIONS", 30)
    pool = tracks()
    with pytest.warns(RunWarning, match="state_dict"):
        play(pool, 15)
    assert not len(pool.state_dict()["envs"]["history"]["actions"])
    assert tracks().load_state_dict(pool.state_dict()) == [0, 1, 2]


@pytest.mark.parametrize("kind", KINDS[1::2])
def test_evaluation_counts_long_episodes_as_often_as_short_ones(tmp_path, capsys, kind):
    assert run(tmp_path, TRACKS, kind, "total_steps=30 eval.episodes=6")["eval_length_mean"] == 3
    assert evaluate.main([str(tmp_path), "--episodes", "7", "--max-steps", "3", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["lengths"], report["capped"]) == ([2, 3, 3, 2, 3, 3, 2], 2)


@pytest.mark.parametrize("kind", KINDS[1::2])
def test_its_first_env_serves_for_traces_videos_and_make_env(tmp_path, kind):
    run(tmp_path, TRACKS, kind, "total_steps=30")
    flags = ["--episodes", "2", "--record", str(tmp_path / "traces"), "--video", str(tmp_path / "play.gif")]
    assert evaluate.main([str(tmp_path), *flags]) == 0
    trace = np.load(tmp_path / "traces/episode_000001.npz")
    assert (trace["observations"][:, 1].tolist(), trace["terminations"].tolist()) == ([0, 1, 2], [False, True])
    assert (tmp_path / "play.gif").stat().st_size
    run(tmp_path / "new", TRACKS, kind, f"buffer.preload={tmp_path / 'traces'} total_steps=30")
    policy = load_policy(tmp_path)
    env = policy.make_env()
    assert env.step(policy.act(*env.reset(seed=0)))[0][1] == 1


@pytest.mark.parametrize("observation", [name for name in OBSERVATIONS if name != "sequence"])
@pytest.mark.parametrize(("mode", "action"), [("SameStep", "multi_offset"), ("Disabled", "offset")])
def test_every_space_is_read_as_a_single_envs_is(monkeypatch, observation, mode, action):
    seen = []

    class Watched(Spaces):
        def reset(self, *, seed=None, options=None):
            seen.append(result := super().reset(seed=seed))
            return result

        def step(self, action):
            seen.append(result := super().step(action))
            return result

    monkeypatch.setattr("dqn_runner.envs.vector.codec.BatchCodec._encode_one", None)  # a sound batch is read at once
    with given.offering(side_by_side(lambda: Watched(observation, action), mode)):
        pool = open_pool(env_config("Given", given=True, vectorized=True), 1, 0)
    found = [pool.frame(0)]
    for t in range(11):
        (each,) = step_each(pool, [t % pool.spec.num_actions])
        found += filter(None, (each.frame, each.first))
    assert_same(found, [pool.codec.encode(result[0]) for result in seen])
    assert (
        pool.spec == open_pool(env_config("Spaces", kwargs={"observation": observation, "action": action}), 1, 0).spec
    )


def test_wrappers_change_scores_and_aids_do_not(tmp_path):
    tenfold = "[{_target_:vector_envs.Tenfold}]"
    options = f"{TRACKS} num_envs=1 env.wrappers={tenfold} env.train_wrappers={tenfold} env.clip_rewards=true"
    result = run(tmp_path, options)
    for (_, score), (_, raw) in zip(*(series(tmp_path, f"episode{key}_return") for key in ("", "_raw")), strict=True):
        assert score == 10 * raw
        assert raw in (3, 3.5, 4, 4.5)
    assert result["eval_return_mean"] == 10 * result["eval_raw_return_mean"]


def test_evaluation_sees_the_statistics_that_training_kept(tmp_path):
    run(tmp_path, TRACKS, "env.wrappers=[{_target_:gymnasium.wrappers.vector.NormalizeObservation}]")
    policy = load_policy(tmp_path)
    ((mean, variance, _),) = policy.wrapper_states.values()
    assert mean[0] == pytest.approx(1, abs=1e-3)
    assert policy.make_env().reset(seed=0)[0][:2] == pytest.approx(-mean[:2] / np.sqrt(variance[:2]), rel=1e-4)


def test_evaluation_sees_the_statistics_of_a_sync_vector_envs_own_wrappers(tmp_path):
    function = side_by_side(lambda: gym.wrappers.NormalizeObservation(gym.make("CartPole-v1")), "SameStep")
    train_on(function, tmp_path, *SHORT, "num_envs=2")
    policy = load_policy(tmp_path, env=function)
    ((mean, variance, count),) = policy.wrapper_states.values()
    raw, _ = gym.make("CartPole-v1").reset(seed=0)
    assert count > 36
    assert policy.make_env().reset(seed=0)[0] == pytest.approx((raw - mean) / np.sqrt(variance + 1e-8), rel=1e-4)


def test_continuous_actions_reach_it_as_a_batch(tmp_path):
    function = side_by_side(lambda: gym.make("Pendulum-v1", max_episode_steps=9), "NextStep")
    assert train_on(function, tmp_path, *SHORT, "num_envs=3 env.action_bins=5")["eval_length_mean"] == 9


def test_an_async_vector_env_trains_as_a_sync_one_does(tmp_path):
    options = *SHORT, "num_envs=2 buffer=her env.action_mask=true network=small_cnn eval.every=0"
    envs = [partial(Everything, True)] * 2
    functions = {"sync": lambda: SyncVectorEnv(envs), "async": lambda: AsyncVectorEnv(envs)}
    found = [train_on(function, tmp_path / name, *options) for name, function in functions.items()]
    assert len({(each["weights_sha256"], each["eval_return_mean"]) for each in found}) == 1


def test_atari_scores_are_unclipped_and_lives_are_lost():
    cfg = env_config("ALE/SpaceInvaders-v5", vectorized=True, life_loss=True, clip_rewards=True, frame_stack=4)
    with closing(open_pool(cfg, 1, 0)) as pool:
        assert pool.obs["obs"].shape == (1, 4, 1, 84, 84)
        steps = step_each(pool, [1])
        while steps[-1].episode is None:
            steps += step_each(pool, [1])
    assert sum(each.terminal for each in steps) == 3
    assert steps[-1].episode.score >= 5 * sum(each.reward for each in steps) > 0


def test_a_function_gets_num_envs_or_sets_it(tmp_path):
    sizes = []
    train_on(lambda num_envs: sizes.append(num_envs) or Tracks(num_envs), tmp_path / "named", *SHORT, "num_envs=4")
    assert set(sizes) == {4}
    assert train_on(lambda: Tracks(5), tmp_path / "fixed", *SHORT)["steps"] == 75
    assert load_policy(tmp_path / "fixed").config.num_envs == 5
    with pytest.raises(InputError, match="Set num_envs=5"):
        train_on(lambda: Tracks(5), tmp_path / "other", *SHORT, "num_envs=4")
    normalised = side_by_side(lambda: gym.wrappers.NormalizeReward(gym.make("CartPole-v1")), "NextStep")
    with pytest.raises(InputError, match="Wrap the vector env instead"):
        train_on(normalised, tmp_path / "other", *SHORT)


def test_an_undeclared_mode_is_next_step_unless_the_env_shows_otherwise():
    assert_same(play(tracks(declares=False), 9), play(tracks(), 9))
    with pytest.raises(RunError, match="declares no autoreset mode"):
        play(tracks(declares=False, mode="SameStep"), 9)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raise", "the simulator broke"),
        ("obs", "In its env 1: .* NaN"),
        ("reward", "In its env 1: The reward is inf"),
        ("bounds", "outside its space's range"),
        ("rows", "one row for each env"),
        ("flags", "terminated has shape"),
        ("final", "final_obs"),
    ],
)
def test_a_fault_names_the_env_and_the_step(fault, message):
    with pytest.raises(RunError, match=f"vector_envs:Broken-v0 failed at its step 2.*{message}"):
        play(tracks("Broken", fault=fault), 2)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("env.id=Acrobot-v1 env.vectorized=true", "has no vector_entry_point"),
        (f"{TRACKS} env.parallel=true", "Set env.parallel=false"),
        (f"{TRACKS} env.max_episode_steps=5", "takes no max_episode_steps"),
        (f"{TRACKS} env.kwargs.num_envs=5", "the run's num_envs"),
        (f"{TRACKS} env.kwargs.speed=5", "cannot be built"),
        (f"{TRACKS} env.action_mask=true", "has no 'action_mask'"),
        (f"{TRACKS} env.wrappers=[{{_target_:gymnasium.wrappers.ClipReward}}]", "wraps a single env"),
        (f"{TRACKS} env.wrappers=[{{_target_:gymnasium.wrappers.vector.DictInfoToList}}]", "one dict of info"),
        ("env.id=ALE/Pong-v5 env.vectorized=true env.kwargs.reward_clipping=true", "Set env.clip_rewards"),
    ],
)
def test_what_cannot_be_obeyed_is_refused(tmp_path, monkeypatch, capsys, options, reason):
    monkeypatch.chdir(tmp_path)
    assert main(settings(options)) == 2
    assert reason in capsys.readouterr().err.splitlines()[-1]
    assert not list(tmp_path.iterdir())
