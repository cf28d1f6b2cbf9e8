"""Two-player games: signed returns against minimax, what is refused, and matches."""

import io
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from own_games import Nim, exact_values
from PIL import Image
from run_tools import advance, assert_resumes_exactly, run, series, summary
from scipy.optimize import minimize

from benchmarks.opponents import lost_games
from dqn_runner import load_policy, train
from dqn_runner.cli.evaluate import main as dqn_eval
from dqn_runner.errors import InputError
from dqn_runner.evaluation.ratings import elo
from dqn_runner.replay.windows import LAST, NO_BOOTSTRAP, TURN, n_step_returns, read_windows

NIM = "env=pettingzoo env.id=own_games:Nim-v0"
TICTACTOE = "env=pettingzoo env.id=classic/tictactoe-v3"


def first_return(rewards, flags, n, gamma):
    rewards, flags = np.array([*rewards, 0], np.float32), np.array([*flags, LAST], np.uint8)
    windows = read_windows(np.zeros(1, np.int64), rewards, flags, n, len(flags))
    returns, discounts, *_ = n_step_returns(*windows, 1, n, gamma)
    return returns[0], discounts[0]


def test_the_worked_values():
    assert 0.5 * first_return([0], [TURN], 1, 0.99)[1] == pytest.approx(-0.495)
    assert first_return([0, 1], [TURN, TURN | NO_BOOTSTRAP], 2, 0.99) == pytest.approx((-0.99, 0))


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(-3, 3), st.booleans()), min_size=1, max_size=6))
def test_a_return_is_the_movers_rewards_less_the_opponents(moves):
    purses, player = [0.0, 0.0], 0
    for t, (reward, passes) in enumerate(moves):
        purses[player] += 0.9**t * reward
        player ^= passes
    found = first_return([reward for reward, _ in moves], [TURN * passes for _, passes in moves], len(moves), 0.9)
    assert found == pytest.approx((purses[0] - purses[1], (1 - 2 * player) * 0.9 ** len(moves)), abs=1e-5)


@pytest.mark.parametrize("options", ["", "num_envs=2 env.parallel=true"])
def test_the_replay_knows_when_a_player_moves_twice(build, options):
    loop = build(NIM, "env.kwargs.again=4 buffer.n_step=1", options)
    advance(loop, 80)
    batch, _ = loop.learner.memory.sample(200, 0)
    left = batch.obs["obs"][200:].ravel()
    assert {0, 3, 4} <= set(left)
    np.testing.assert_allclose(batch.discounts, np.select([left == 0, left == 4], [0, 0.95], -0.95))


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    ["", "agent=c51", "agent=c51 compile=false", "agent=qr buffer=prioritized", "agent=pqn total_steps=40000"],
)
def test_values_are_minimax_values(tmp_path, options):
    typed = f"{NIM} env.kwargs.pile=8 env.kwargs.again=4 env.kwargs.unit=100 network.hidden=[32] agent.gamma=0.8 "
    typed += "total_steps=6000 optimizer.schedule.steps=${total_steps} exploration.steps=1000 eval.every=0 " + options
    train([*{text.split("=")[0]: text for text in typed.split()}.values(), f"run_dir={tmp_path}"], quiet=True)
    policy = load_policy(tmp_path)
    for pile, values in exact_values(8, 0.8, again=4).items():
        found = policy.q_values(pile)[: len(values)] / 100
        assert found.max() == pytest.approx(max(values), abs=0.3 if "q" in options else 0.06)
        assert values[found.argmax()] == max(values)
    assert summary(tmp_path)["eval_win_rate_first"] == 1


@pytest.mark.parametrize("options", [TICTACTOE, f"{NIM} num_envs=2 agent=qr buffer=prioritized"])
def test_a_game_resumes_exactly(tmp_path, options):
    assert_resumes_exactly(tmp_path, options, 47)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (f"{NIM} env.kwargs.players=3", "3 players"),
        (f"{NIM} env.kwargs.loser_gets=0", "sum to zero"),
        (f"{NIM} env.kwargs.blind=true", "simultaneously"),
        (f"{NIM} agent=cvar", "change of sign"),
        (f"{NIM} buffer=recurrent", "mix the two players"),
        (f"{NIM} bonus=rnd", "a bonus"),
        (f"{NIM} eval.opponent=human", "cannot wait"),
        (f"{NIM} eval.opponent=nowhere", "nowhere"),
        ("env=pettingzoo env.id=classic/rps-v2", "simultaneously"),
        ("env=pettingzoo env.id=classic/tictactoo-v3", "Did you mean classic/tictactoe-v3"),
        ("env.id=classic/tictactoe-v3", "Choose env=pettingzoo"),
        ("eval.opponent=random", "two-player game"),
    ],
)
def test_what_self_play_would_get_wrong_is_refused(tmp_path, options, reason):
    with pytest.raises(InputError, match=reason):
        run(tmp_path / "run", options)
    assert not (tmp_path / "run").exists()


def test_wrappers_functions_and_games_without_masks(tmp_path):
    typed = ["env=pettingzoo", "total_steps=60", "eval.episodes=4", "env.wrappers=[{_target_:own_games.Doubled}]"]
    train([*typed, f"run_dir={tmp_path}"], env=lambda: Nim(masks=False), quiet=True)
    assert {score for _, score in series(tmp_path, "episode_return")} == {-2, 2}
    assert load_policy(tmp_path).act(7) in (0, 1)


def evaluated(capsys, *arguments):
    capsys.readouterr()
    assert not dqn_eval([*map(str, arguments), "--json"])
    return json.loads(capsys.readouterr().out)


def test_rates_are_the_policys_from_each_side(tmp_path, capsys):
    run(tmp_path, NIM, "env.kwargs.pile=1")  # whoever starts, wins
    found = evaluated(capsys, tmp_path, "--episodes", 5)
    assert found["returns"] == [1, -1, 1, -1, 1]
    assert (found["win_rate"], found["win_rate_first"], found["loss_rate_second"]) == (0.6, 1, 1)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tictactoe")
    run(folder, TICTACTOE, "checkpoint.snapshot_every=40 eval.max_steps=20")
    return folder


def test_against_itself_the_openings_vary_and_are_fair(trained, capsys):
    found = evaluated(capsys, trained, "--opponent", trained, "--episodes", 40)
    assert found["win_rate"] == found["loss_rate"] > 0
    assert len(set(found["lengths"])) > 1
    assert (
        len(set(evaluated(capsys, trained, "--opponent", trained, "eval.opening=0", "--episodes", 6)["lengths"])) == 1
    )
    assert [each["step"] for each in evaluated(capsys, trained, "--ratings")["ratings"]] == [40, 80, 120]
    assert lost_games(trained) > 0


def test_a_video_shows_each_move_and_the_end(trained, tmp_path, capsys):
    found = evaluated(capsys, trained, "--video", tmp_path / "game.gif", "--episodes", 1)
    assert Image.open(tmp_path / "game.gif").n_frames == found["lengths"][0] + 1


def test_a_human_plays_in_the_terminal(trained, monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO("nine\n" + "\n".join("012345678" * 9)))
    assert not dqn_eval([str(trained), "--opponent", "human", "--json"])
    out, said = capsys.readouterr()
    assert "'nine' is not one of those" in said
    assert "  0  1  2\n  3  4  5\n  6  7  8" in said
    assert [said.count(end) for end in ("You win", "You lose")] == [
        json.loads(out)["returns"].count(x) for x in (-1, 1)
    ]
    monkeypatch.setattr("sys.stdin", io.StringIO())
    assert dqn_eval([str(trained), "--opponent", "human"]) == 2


def test_ratings_are_the_likeliest():
    assert elo(np.array([[0, 0.5], [9.5, 0]]))[1] == pytest.approx(400)
    points = np.array([[0, 3, 0], [7, 0, 4], [10, 6, 0]])
    padded = points + 0.5 * (1 - np.eye(3))
    best = minimize(lambda x: (padded * np.log1p(10 ** (np.r_[0, x][None] - np.r_[0, x][:, None]))).sum(), [0, 0])
    np.testing.assert_allclose(elo(points)[1:], 400 * best.x, rtol=1e-3)
