import json
from contextlib import ExitStack

import gymnasium as gym
import numpy as np
import pytest
import torch
from step_tools import arrays

from dqn_runner import load_policy, train
from dqn_runner.build import build_loop, build_pool
from dqn_runner.envs.make import make_env
from dqn_runner.envs.pool import EnvPool
from dqn_runner.errors import InputError
from dqn_runner.replay.buffer import Replay
from dqn_runner.run.configure import compose
from dqn_runner.system.seeding import derive_seed
from dqn_runner.traces.preload import preload

COUNTER = ("env=gym", "env.id=envs_for_tests:Counter-v0")
SPACES = ("env=gym", "env.id=envs_for_tests:Spaces-v0")
MASKED = ("env=gym", "env.id=envs_for_tests:Masked-v0", "env.action_mask=true")
SEQUENCES = ("buffer.sequence.length=4", "buffer.sequence.burn_in=2")
GOOD = {
    "observations": [[0], [1], [2], [3]],
    "actions": [1, 0, 1],
    "rewards": [5, -3, 0.5],
    "terminations": [False, False, True],
}
GOOD_STEPS = {(0, 1, 5, 1), (1, 0, -3, 2), (2, 1, 0.5, None)}


def empty_replay(config, spec):
    return Replay(config.buffer, spec, config.num_envs, 0.5, np.random.default_rng(0))


def loaded(source, *overrides, env=COUNTER):
    config = compose([*env, "buffer.capacity=2000", "buffer.n_step=1", f"buffer.preload={source}", *overrides])
    with ExitStack() as cleanup:
        spec = build_pool(config, 0, cleanup).spec
    replay = empty_replay(config, spec)
    return replay, preload(config, spec, replay)


def transitions(replay):
    """All that learning draws: (observation, action, reward, successor or None at a true end)."""
    batch, _ = replay.sample(500, 0)
    now, after = batch.obs["obs"][:, -1, 0].reshape(2, -1).tolist()
    after = [value if discount else None for value, discount in zip(after, batch.discounts, strict=True)]
    return set(zip(now, batch.actions.tolist(), batch.returns.tolist(), after, strict=True))


def saved(folder, name="trace.npz", **changes):
    with (folder / name).open("wb") as file:
        np.savez_compressed(file, **{key: value for key, value in (GOOD | changes).items() if value is not None})
    return folder / name


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"actions": [1.0, 0.0, 1.0], "terminations": [0.0, 0.0, 1.0], "truncations": [0, 0, 1]},
        {"actions": [[1], [0], [1]], "rewards": [[5], [-3], [0.5]], "terminations": [[0], [0], [1]]},
        {"observations": [0, 1, 2, 3], "actions": [True, False, True]},
        {"observations": np.array([[0], [1], [2]], ">f8"), "actions": np.array([1, 0, 1], np.uint64)},
    ],
)
def test_files_as_people_save_them(tmp_path, changes):
    assert transitions(loaded(saved(tmp_path, **changes))[0]) == GOOD_STEPS


@pytest.mark.parametrize(
    ("observations", "expected", "left_out"),
    [
        ([0, 1, 2, 10, 11, 12, 20, 21, 22], {0: 1, 1: None, 10: 11, 11: 12, 20: 21, 21: 22}, 0),
        ([0, 1, 10, 11, 20, 21, 22], {0: 1, 1: None, 10: 11, 20: 21, 21: 22}, 1),
        ([0, 1, 10, 11, 20, 21], {0: 1, 1: None, 10: 11, 20: 21}, 2),
    ],
)
def test_no_step_joins_two_episodes_of_a_file(tmp_path, observations, expected, left_out):
    """The first episode terminates, the second is truncated, and the file's end closes the third."""
    flags = {"terminations": [0, 1, 0, 0, 0, 0], "truncations": [0, 0, 0, 1, 0, 0]}
    path = saved(tmp_path, observations=observations, actions=[0] * 6, rewards=[1] * 6, **flags)
    replay, note = loaded(path, "num_envs=3")
    assert transitions(replay) == {(now, 0, 1, after) for now, after in expected.items()}
    assert all(replay.store.written)
    assert f"Left out {left_out} " in note if left_out else "Left out" not in note


def test_rewards_are_clipped_as_in_live_play(tmp_path):
    replay, _ = loaded(saved(tmp_path), "env.clip_rewards=true")
    assert {step[2] for step in transitions(replay)} == {1, -1, 0.5}


def test_a_folder_is_read_in_order_without_its_strays_and_the_newest_steps_stay(tmp_path):
    for number in (2, 9, 10):
        saved(tmp_path, f"{number}.NPZ", observations=np.arange(4) + 10 * number)
    for stray in ("README.txt", "._2.npz", "metadata.json"):
        (tmp_path / stray).write_text("{}")
    np.savez(tmp_path / "statistics.npz", mean=0)
    replay, note = loaded(tmp_path, "buffer.capacity=8", "agent.batch_size=2")
    assert {step[0] for step in transitions(replay)} == {90, 91, 92, 100, 101, 102}
    assert "9 steps in 3 episode" in note
    assert "statistics.npz" in note
    assert "buffer.capacity=8, so the oldest were overwritten; 12 would" in note


@pytest.mark.parametrize(
    ("field", "value", "words"),
    [
        ("observations", np.zeros((4, 2)), "(4, 2)"),
        ("observations", np.zeros((6, 1)), "6 rows for 3 steps"),
        ("observations", [0, 1, np.nan, 3], "nan in row 2"),
        ("observations", [0, 1e300, 2, 3], "row 1"),
        ("actions", [0, 2, 1], "2 in row 1"),
        ("actions", [0, 1, -1], "from 0 to 1"),
        ("actions", [0, 0.5, 1], "0.5"),
        ("actions", [0, np.nan, 1], "nan"),
        ("actions", np.eye(3, 2), "(3, 2)"),
        ("actions", ["left", "right", "left"], "numbers"),
        ("rewards", [0, np.inf, 0], "inf"),
        ("rewards", [0, 0], "2 rows"),
        ("rewards", 1, "single value"),
        ("terminations", None, "missing"),
        ("terminations", [0, 0, 2], "from 0 to 1"),
        ("truncations", [0], "1 rows"),
        ("format_version", 2, "Upgrade"),
    ],
)
def test_a_bad_field_is_refused_by_name(tmp_path, field, value, words):
    with pytest.raises(InputError, match=rf"trace\.npz: '{field}' ") as refusal:
        loaded(saved(tmp_path, **{field: value}))
    assert words in str(refusal.value)


def test_a_pickle_is_never_run_and_no_run_folder_is_made(tmp_path, bomb):
    path = saved(tmp_path, rewards=np.array([bomb] * 3))
    with pytest.raises(InputError, match=r"trace\.npz: 'rewards' holds pickled"):
        train([*COUNTER, "compile=false", f"buffer.preload={path}", f"run_dir={tmp_path / 'run'}"], quiet=True)
    assert not (tmp_path / "run").exists()
    np.array([bomb]).dump(path)
    with pytest.raises(InputError, match=r"trace\.npz cannot be read"):
        loaded(path)


def test_missing_empty_and_cut_off_sources_are_refused(tmp_path):
    with pytest.raises(InputError, match="no file or folder"):
        loaded(tmp_path / "nothing")
    with pytest.raises(InputError, match=r"holds no \.npz"):
        loaded(tmp_path)
    with pytest.raises(InputError, match="no usable step"):
        loaded(saved(tmp_path, observations=[], actions=[], rewards=[], terminations=[]))
    path = saved(tmp_path)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match=r"trace\.npz cannot be read: it is cut off"):
        loaded(tmp_path)


def test_a_masked_env_needs_masks_that_allow_something(tmp_path):
    with pytest.raises(InputError, match="'action_masks' is missing"):
        loaded(saved(tmp_path), env=MASKED)
    with pytest.raises(InputError, match="'action_masks' is wrong in row 1"):
        loaded(saved(tmp_path, action_masks=[[1, 1, 1], [0, 0, 0], [1, 1, 1], [0, 0, 0]]), env=MASKED)


@pytest.mark.parametrize(
    "env",
    [
        (*SPACES, "env.kwargs.observation=nested", "env.kwargs.action=multi_offset", "env.frame_stack=2"),
        (*SPACES, "env.kwargs.observation=discrete", "env.kwargs.action=offset"),
        (*SPACES, "env.kwargs.observation=multi_discrete", "env.kwargs.action=multi_binary"),
        MASKED,
        (*MASKED, "env.kwargs.inside=true"),
        ("env=breakout", "network=small_cnn", "num_envs=1"),
    ],
)
def test_a_recording_fills_the_replay_as_live_play_would(saved_run, dqn_eval, tmp_path, env):
    report = dqn_eval(saved_run(*env), "--episodes", 1, "--epsilon", 1, "--max-steps", 80, "--record", tmp_path)
    replay, _ = loaded(tmp_path, env=env)

    config = compose([*env, "buffer.capacity=2000", "buffer.n_step=1"])
    pool = EnvPool(config.env, 1, derive_seed(0, "dqn-eval"))
    live = empty_replay(config, pool.spec)
    live.recorder(pool.steps)()
    for action in map(pool.codec.action_index, np.load(tmp_path / "episode_000000.npz")["actions"]):
        live.recorder(pool.step([action]))()
    if report["capped"]:
        assert live.store.flags.any(), "no life was lost"
        assert report["atari"] == {"sticky": 0.25, "noop_max": 30}
        live.recorder(arrays(live.store, cut_off=[0]))()

    assert len(replay) == len(live) == report["lengths"][0]
    np.testing.assert_equal(tuple(replay.sample(200, 0)[0]), tuple(live.sample(200, 0)[0]))


def test_recordings_hold_the_envs_own_values_and_are_never_overwritten(saved_run, dqn_eval, tmp_path):
    run = saved_run(*COUNTER, "env.kwargs.reward=7", "env.clip_rewards=true")
    dqn_eval(run, "--episodes", 2, "--record", tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    dqn_eval(run, "--episodes", 1, "--max-steps", 2, "--record", tmp_path)
    assert all(path.read_bytes() == content for path, content in before.items())
    _, second, capped = map(np.load, sorted(tmp_path.iterdir()))
    assert np.diff(second["observations"][:, 0]).tolist() == [1, 1, 1]
    assert second["rewards"].tolist() == [7, 7, 7]
    assert second["format_version"] == 1
    assert (capped["terminations"].tolist(), capped["truncations"].tolist()) == ([False, False], [False, True])


def test_recording_into_a_file_is_refused(saved_run, refusal, tmp_path):
    assert "--record cannot write" in refusal(saved_run(), "--record", saved(tmp_path))


def test_raw_atari_screens_become_those_of_live_play(tmp_path):
    env = make_env(compose(["env=breakout"]).env)
    live, raw = zip(*[(env.reset(seed=seed)[0], env.unwrapped.ale.getScreenRGB()) for seed in range(4)], strict=True)
    replay, _ = loaded(saved(tmp_path, observations=raw), env=["env=breakout"])
    stored = replay.store.frames["obs"].take(np.arange(4))[:, 0]
    assert np.abs(stored.astype(int) - live).max() <= 1


@pytest.mark.parametrize(("env", "hindsight"), [("bitflip", "her"), ("fetch", "her"), ("fetch", "learned_her")])
def test_every_buffer_option_learns_from_a_recording(saved_run, dqn_eval, tmp_path, env, hindsight):
    report = dqn_eval(saved_run(f"env={env}"), "--episodes", 12, "--epsilon", 1, "--record", tmp_path)
    options = f"buffer=[{hindsight},prioritized,nstep,recurrent,compressed]"
    sizes = ["num_envs=2", "buffer.capacity=1000", "agent.batch_size=4", "agent.learning_starts=0", *SEQUENCES]
    config = compose([f"env={env}", options, *sizes, "compile=false", f"buffer.preload={tmp_path}"])
    with ExitStack() as cleanup:
        trainer = build_loop(config, 0, build_pool(config, 0, cleanup), torch.device("cpu"), cleanup)
        assert f"{sum(report['lengths'])} steps" in trainer.start()[0]
        trainer.learner.learn(0, config.agent.train_every)
        metrics = trainer.metrics()[0]
    assert np.isfinite(metrics["loss"])
    if (env, hindsight) == ("fetch", "her"):
        named = sum("hindsight_mission" in np.load(path) for path in tmp_path.iterdir())
        assert metrics["hindsight_episodes"] == named > 0


@pytest.mark.filterwarnings("ignore")
def test_a_minari_dataset_by_id_and_by_folder(tmp_path, monkeypatch):
    import minari
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env, played, masks, episodes = gym.make("Taxi-v4"), set(), [], []
    for seed in range(2):
        obs, info = env.reset(seed=seed)
        observations, rewards = [obs], []
        masks.append(info["action_mask"])
        for action in range(3):
            obs, reward, _, _, info = env.step(action)
            played.add((observations[-1], action, reward, obs))
            observations.append(obs)
            rewards.append(reward)
            masks.append(info["action_mask"])
        columns = {"observations": observations, "actions": [0, 1, 2], "rewards": rewards}
        flags = {"terminations": [False] * 3, "truncations": [False, False, True]}
        episodes.append(EpisodeBuffer(**columns, **flags, infos={"action_mask": np.array(masks[-4:])}))
    minari.create_dataset_from_buffers("mine/taxi-v0", episodes, env)

    taxi = ("env=gym", "env.id=Taxi-v4", "env.action_mask=true")
    for source in ("mine/taxi-v0", tmp_path / "mine/taxi-v0", tmp_path / "mine/taxi-v0/data"):
        replay, _ = loaded(source, env=taxi)
        assert transitions(replay) == played
        assert np.array_equal(replay.store.frames["action_mask"].take(np.arange(8)), masks)
    with pytest.raises(InputError, match="episode 0: 'actions' has 2"):
        loaded("mine/taxi-v0")
    train(["env=logs", "data.path=mine/taxi-v0", "total_steps=5", f"run_dir={tmp_path / 'run'}"], quiet=True)
    assert load_policy(tmp_path / "run").q_values(3).shape == (6,)

    metadata = tmp_path / "mine/taxi-v0/data/metadata.json"
    metadata.write_text(json.dumps({k: v for k, v in json.loads(metadata.read_text()).items() if k != "action_space"}))
    with pytest.raises(InputError, match="does not describe the spaces"):
        loaded("mine/taxi-v0", env=taxi)
