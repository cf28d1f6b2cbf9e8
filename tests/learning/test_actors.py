import copy
import math
from contextlib import ExitStack

import numpy as np
import pytest
import torch
from run_tools import TEXTBOOK, advance, compose

from dqn_runner.build import CPU, build_loop, build_pool
from dqn_runner.learning.actors import Actor
from dqn_runner.learning.explorers import Boltzmann, EpsilonGreedy, Softmax
from dqn_runner.learning.values import Values

ENVS = 20_000


def shares(explorer, values, mask):
    class Fixed(Values):
        def __call__(self, *_):
            return np.tile(values, (ENVS, 1))

    actor = Actor(None, Fixed(), explorer, (ENVS, 3, 0), np.random.default_rng(0))
    obs = {} if mask is None else {"action_mask": np.tile(np.array(mask, bool), (ENVS, 1, 1))}
    return (np.bincount(actor.act(obs, 0), minlength=3) / ENVS).tolist()


@pytest.mark.parametrize(
    ("explorer", "mask", "expected"),
    [
        (EpsilonGreedy(lambda step: 0.3), None, [0.8, 0.1, 0.1]),
        (EpsilonGreedy(lambda step: 0.3), [0, 1, 1], [0, 0.85, 0.15]),
        (EpsilonGreedy(lambda step: 1), [1, 0, 1], [0.5, 0, 0.5]),
        (Boltzmann(lambda step: 0, 0.5), None, [36 / 46, 9 / 46, 1 / 46]),
        (Boltzmann(lambda step: 0.5, 0.5), [0, 1, 1], [0, 0.7, 0.3]),
        (Softmax(), None, [0.6, 0.3, 0.1]),
        (Softmax(), [0, 1, 1], [0, 0.75, 0.25]),
    ],
)
def test_how_often_each_action_is_taken(explorer, mask, expected):
    found = shares(explorer, np.log([6, 3, 1]), mask)
    assert found == pytest.approx(expected, abs=0.015)
    assert [share == 0 for share in found] == [share == 0 for share in expected]


def test_cvar_draws_a_level_for_each_episode(build):
    trainer = build("agent=cvar env.id=envs_for_tests:Counter-v0 agent.train_every=0")
    levels = []
    for step in range(1, 601):
        levels.append(trainer.collector.actor.contexts[0])
        advance(trainer, step)
    levels = np.reshape(levels, (200, 3))
    assert (levels == levels[:, :1]).all()
    assert np.quantile(levels, [0.1, 0.5, 0.9]) == pytest.approx([0.1, 0.5, 0.9], abs=0.1)


def test_parameter_noise_is_drawn_at_each_episodes_start_on_the_dense_layers(build):
    trainer = build(
        TEXTBOOK,
        "network.layer_norm=auto",
        "exploration=param_noise exploration.sigma=0.3 exploration.adapt_every=1000 agent.train_every=0",
        "env.id=envs_for_tests:Spaces-v0 env.kwargs.observation=tiny_image network.hidden=[64]",
    )
    actor, online = trainer.collector.actor, copy.deepcopy(trainer.network.state_dict())

    def noise_after(step):
        advance(trainer, step)
        return {name: tensor - online[name] for name, tensor in actor.state_dict()["perturbed"][0].items()}

    first, same, second = noise_after(1), noise_after(4), noise_after(5)
    noisy = {name for name, noise in first.items() if noise.any()}
    assert noisy == {"dense.0.weight", "dense.0.bias", "head.linear.weight", "head.linear.bias"}
    assert isinstance(trainer.network.dense[1], torch.nn.LayerNorm)
    torch.testing.assert_close(first, same, rtol=0, atol=0)
    assert not torch.equal(first["dense.0.weight"], second["dense.0.weight"])
    assert second["dense.0.weight"].std().item() == pytest.approx(0.3, rel=0.02)
    torch.testing.assert_close(trainer.network.state_dict(), online, rtol=0, atol=0)

    perturbed = copy.deepcopy(trainer.network)
    perturbed.load_state_dict(actor.state_dict()["perturbed"][0])
    ((name, obs),) = trainer.pool.obs.items()
    for image in np.random.default_rng(0).integers(256, size=(20, *obs.shape), dtype=np.uint8):
        assert actor.act({name: image}, 5) == [perturbed({name: torch.from_numpy(image)})[0].argmax()]


@pytest.mark.parametrize(("margin", "factor"), [(1.02, 1.01), (0.98, 1 / 1.01)])
def test_parameter_noise_grows_only_while_the_divergence_is_below_the_threshold(build, margin, factor):
    """KL((1/2, 1/2) ‖ (9/10, 1/10)) = ln(5/3), against δ = −ln(1 − ε + ε/2)."""
    epsilon = 2 * (1 - math.exp(-margin * math.log(5 / 3)))
    trainer = build(
        "exploration=param_noise exploration.sigma=0.01 exploration.adapt_every=5 num_envs=2",
        f"exploration.start={epsilon} exploration.end={epsilon}",
    )
    actor = trainer.collector.actor
    actor.values = lambda obs, state: np.zeros((len(state), 2))
    actor._perturbed[-1] = lambda obs, state: np.log([[9.0, 1.0]] * len(state))
    advance(trainer, 16)
    assert actor.metrics(16)["noise_scale"] == pytest.approx(0.01 * factor**3)


def test_each_env_of_a_ladder_keeps_its_own_epsilon(build):
    trainer = build("exploration=ladder num_envs=8")
    actor, expected = trainer.collector.actor, 0.4 ** np.arange(1, 9)
    assert actor.explorer.epsilon(0) == pytest.approx(expected)
    assert actor.explorer.epsilon(10**9)[-1] == pytest.approx(0.00065536)
    counts = np.zeros(8)
    for _ in range(5000):
        actor.act(trainer.pool.obs, 0)
        counts += actor.random
    assert counts / 5000 == pytest.approx(expected, abs=0.02)
    assert trainer.metrics()[0]["epsilon"] == pytest.approx(expected.mean())


def test_one_ladder_runs_through_all_workers():
    config = compose("exploration=ladder num_envs=2 distributed=sync distributed.workers=4")
    with ExitStack() as cleanup:
        loop = build_loop(config, 0, build_pool(config, 0, cleanup), CPU, cleanup, worker=1)
    assert loop.collector.actor.explorer.epsilon(0) == pytest.approx([0.4**3, 0.4**4])
