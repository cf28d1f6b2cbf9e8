"""DER, DrQ, SPR, BBF, BTR, bootstrapped DQN and RND: worked values, sizes, and their parts."""

from contextlib import ExitStack, closing

import gymnasium as gym
import numpy as np
import pytest
import torch
from run_tools import TEXTBOOK, advance, assert_resumes_exactly, compose, run, series

from dqn_runner import load_policy
from dqn_runner.agents.bootstrapped import Ensemble, WithPrior
from dqn_runner.agents.c51 import project
from dqn_runner.agents.spr import prediction_loss
from dqn_runner.base.stream import Stream
from dqn_runner.build import build_network, build_pool
from dqn_runner.errors import InputError
from dqn_runner.extend import Transitions
from dqn_runner.learning.augment import shifted
from dqn_runner.learning.methods import make_agent
from dqn_runner.learning.rnd import RND, ReturnScale, surprise
from dqn_runner.networks.convolutions import max_pooled
from dqn_runner.replay.batch import NO_BONUS, Batch
from dqn_runner.run import configure

PICTURES = "env.id=envs_for_tests:Spaces-v0 env.kwargs.observation=tiny_image"
SMALL = "exploration.points=[[0,1],[60,0.1]] num_envs=1 agent.updates=1"


def agent(*options):
    return make_agent(compose(*options).agent)


def step(outputs, following, reward, discount, choice=None, **others):
    """One step with action 0."""
    outputs, following, choice = (torch.tensor([each]).float() for each in (outputs, following, choice or following))
    return Transitions(
        outputs, torch.tensor([0]), torch.tensor([reward]), torch.tensor([discount]), following, choice, **others
    )


def test_drqs_loss():
    batch = step([[4], [0]], [[4], [2]], 1 + 0.9 * 2, 0.81, choice=[[1], [3]])
    assert agent("agent.loss=huber").loss(batch)[0].item() == pytest.approx(0.0882, abs=1e-5)


def test_c51s_and_sprs_losses():
    atoms, following = torch.tensor([-1.0, 0, 1]), torch.tensor([[0.2, 0.5, 0.3]])
    assert project(0.5 + 0.5 * atoms[None], following, atoms)[0].tolist() == pytest.approx([0, 0.45, 0.55])
    batch = step(np.log([[0.25, 0.25, 0.5]]).tolist(), following.log().tolist(), 0.5, 0.5)
    loss, error = agent("agent=c51 agent.atoms=3 agent.v_min=-1 agent.v_max=1").loss(batch)
    assert (loss.item(), error.item() ** 0.5) == pytest.approx((1.005063, 1.002529))
    guesses, targets = torch.tensor([[[3.0, 4], [1, 1]]]), torch.tensor([[[1.0, 0], [-1, 5]]])
    assert (loss + 5 * prediction_loss(guesses, targets, torch.tensor([[True, False]]))).item() == pytest.approx(
        3.005063
    )


def test_btrs_loss_and_priority():
    """Only the first action's quantiles enter the loss, so the second sets Q(s) to 0.1 above the first's mean."""
    levels = [0.25, 0.75]
    batch = step([[1.5, 2, *levels], [1.85, 1.85, *levels]], [[0.9, 1.1, *levels], [0.8, 1.14, *levels]], 1.0, 0.997**3)
    loss, error = agent("agent=btr agent.quantiles=2").loss(batch)
    assert (loss.item(), error.item()) == pytest.approx((0.025536, 0.527154), abs=1e-5)


def test_a_members_loss_counts_only_its_own_steps():
    members = {"members": torch.tensor([[True, False]])}
    batch = step([[0.5 + 3 * 0.1, 7], [0, 0]], [[1 + 3 * 0, 9], [0.4 + 3 * 0.3, 9]], 0.0, 0.99, extras=members)
    assert agent("agent=bootstrapped agent.members=2").loss(batch)[0].item() == pytest.approx(0.118585, abs=1e-5)


def test_members_are_separate_and_their_priors_stay():
    head = WithPrior(Ensemble(3, (4, 5, 5, 2)), Ensemble(3, (4, 5, 5, 2)), 3)
    head(torch.randn(16, 4))[:, :, 1].sum().backward()
    first, *others = (weight.grad for weight in head.trained.weights)
    for gradient in (first.unflatten(1, (3, 5)).transpose(0, 1), *others):
        assert gradient.flatten(1).any(dim=1).tolist() == [False, True, False]
    assert all(weight.grad is None for weight in head.prior.parameters())


def test_rnds_bonus():
    scale, error = ReturnScale(1), surprise(torch.tensor([[1.0, 0, 2]]), torch.tensor([[0.0, 0, 1]]))
    for earlier in (1.0, 2.0, 3.0):
        scale.observe(torch.tensor([earlier]))
    assert (error.item(), (error / scale.deviation()).item()) == pytest.approx((0.666667, 0.327104), abs=1e-6)


def test_no_score_includes_the_bonus_and_it_fades(tmp_path):
    run(tmp_path, "env.id=dqn_runner/Chain-v0 bonus=rnd bonus.lr=0.01 total_steps=600 env.actions=[0]")
    assert len({value for _, value in series(tmp_path, "episode_return")}) == 1
    bonuses = [value for _, value in series(tmp_path, "bonus") if value]
    assert bonuses[-1] < bonuses[0] / 20


@pytest.mark.parametrize(
    ("updates", "horizon"),
    [(0, (10, 0.97)), (2500, (7, 0.98313)), (45_000, (5, 0.990513)), (39_999, (3, 0.997)), (200_000, (3, 0.997))],
)
def test_bbf_anneals_after_each_reset(updates, horizon):
    bbf = make_agent(configure.compose(["env=pong", "preset=bbf"]).agent)
    bbf.n_step = 10
    assert bbf.horizon(updates) == pytest.approx(horizon, abs=1e-6)


def test_a_reset_halves_the_encoder_and_the_transition_and_renews_the_rest(build):
    learner, resets = build(TEXTBOOK, PICTURES, "agent=spr agent.resets.every=5").learner, []
    online, target, fresh = learner.weights.network, learner.target.network, learner._fresh_network()
    learner._fresh_network, learner.optimizer.reset = lambda: fresh, lambda: resets.append(1)
    learner.agent.after_update = lambda _: None  # a hook of one's own must not displace the setting
    with torch.no_grad():
        for network, value in ((online, 0.8), (target, 0.8), (fresh, -0.2)):
            for parameter in network.parameters():
                parameter.fill_(value)
        for learner.optimizer.updates in (4, 5):
            learner._after_update(0)
    assert resets == [1]
    for name, parameter in (*online.named_parameters(), *target.named_parameters()):
        assert parameter.unique().tolist() == pytest.approx(
            [0.3 if "encoder" in name or "transition" in name else -0.2]
        )


def conv(inputs, outputs, kernel=3):
    return (inputs * kernel**2 + 1) * outputs


def dense(inputs, outputs):
    return (inputs + 1) * outputs


def impala(*widths):
    return sum(conv(a, b) + 4 * conv(b, b) for a, b in zip((4, *widths), widths, strict=False))


NATURE, MAP = conv(4, 32, 8) + conv(32, 64, 4) + conv(64, 64), 11 * 11 * 64
DER = NATURE + 2 * (dense(MAP, 512) + dense(512, 7 * 51))  # Pong has 6 actions, and a noisy weight two numbers
BBF_MODEL = conv(134, 128) + conv(128, 128) + dense(2048, 2048)


@pytest.mark.parametrize(
    ("preset", "count"),
    [
        ("drq", NATURE + dense(MAP, 512) + dense(512, 7)),
        ("der", DER),
        ("spr", DER + conv(70, 64) + conv(64, 64) + dense(512, 512)),
        ("bbf", 1_552_192 + dense(15_488, 2048) + dense(2048, 7 * 51) + BBF_MODEL),
        ("btr", impala(32, 64, 64) + dense(64, 2304) + 2 * (2 * dense(2304, 512) + dense(512, 7))),
    ],
)
def test_a_network_has_its_references_size(preset, count):
    config = configure.compose(["env=pong", f"preset={preset}", "num_envs=1", "env.parallel=false"])
    with ExitStack() as cleanup:
        network = build_network(config, build_pool(config, 0, cleanup).spec, make_agent(config.agent))
    assert sum(parameter.numel() for parameter in network.parameters()) == count


@pytest.mark.parametrize("preset", ["laptop", "drq", "btr"])
@pytest.mark.parametrize(
    "other",
    ["network=impala", "network=mlp", "network._target_=own_classes.Glance", "network=auto env.kwargs.obs_type=ram"],
)
def test_a_presets_convolutions_give_way_to_another_network_or_view(preset, other):
    config = configure.compose(["env=pong", f"preset={preset}", "num_envs=1", "env.parallel=false", *other.split()])
    with ExitStack() as cleanup:
        network = build_network(config, build_pool(config, 0, cleanup).spec, make_agent(config.agent))
    assert any(isinstance(each, torch.nn.Conv2d) for each in network.encoder.modules()) == (other == "network=impala")


@pytest.mark.parametrize("other", ["network=mlp", "network._target_=own_classes.Glance"])
def test_convolutions_in_a_users_file_do_not_give_way(tmp_path, other):
    (tmp_path / "mine.yaml").write_text("network: {convolutions: {scale: 2}}")
    config = configure.compose([*PICTURES.split(), other], [tmp_path], "mine")
    with ExitStack() as cleanup, pytest.raises(InputError, match="has none of ours"):
        build_network(config, build_pool(config, 0, cleanup).spec, make_agent(config.agent))


@pytest.mark.parametrize(
    ("options", "anneals"),
    [
        ("", True),
        ("buffer=nstep", True),
        ("agent=qr buffer=uniform", True),
        ("agent=pqn buffer=uniform", False),
        ("agent=pqn buffer=nstep", False),
        ("agent=a2c buffer=uniform", False),
    ],
)
def test_the_laptop_preset_anneals_n_only_where_there_is_a_replay(options, anneals):
    config = configure.compose(["env=pong", "preset=laptop", *options.split()])
    assert (config.agent.anneal.updates > 0, config.buffer.n_step) == (anneals, 14 if anneals else 6)
    assert configure.check(config) == []


def test_the_desktop_preset_gives_a2c_no_dueling_head():
    config = configure.compose(["env=pong", "preset=desktop", "agent=a2c", "buffer=uniform"])
    assert config.network.dueling is False
    assert configure.check(config) == []


def test_a_shift_is_a_crop_of_the_padded_picture_with_one_gain():
    stacks = torch.randint(1, 256, (300, 2, 1, 84, 84), dtype=torch.uint8)
    padded = torch.nn.functional.pad(stacks[:, :, 0].float(), [4] * 4, mode="replicate")
    places, gains = set(), []
    for picture, moved in zip(padded, shifted(stacks, Stream())[:, :, 0], strict=True):
        ratios = moved[:, None, None, :6, -6:] / picture[:, :14, -14:].unfold(1, 6, 1).unfold(2, 6, 1)
        row, column = divmod(int(ratios.std(dim=(0, 3, 4)).argmin()), 9)
        gains.append(ratios[0, row, column, 0, 0].item())
        torch.testing.assert_close(moved, gains[-1] * picture[:, row : row + 84, column : column + 84])
        places |= {row, 10 + column}
    assert len(places) == 18
    assert (min(gains), np.std(gains), max(gains)) == pytest.approx((0.9, 0.048, 1.1), abs=0.005)


@pytest.mark.parametrize(("size", "side"), [(11, 6), (7, 7), (9, 2)])
def test_pooling_is_pytorchs(size, side):
    images = torch.randn(2, 3, size, size + 2)
    assert max_pooled(images, side).equal(torch.nn.functional.adaptive_max_pool2d(images, side))


def test_adamw_can_leave_biases_alone(build):
    typed = (
        "optimizer=adamw optimizer.weight_decay=50 optimizer.lr=0.01 optimizer.eps=1e9 optimizer.decay_vectors=false"
    )
    loop = build(typed, "optimizer.schedule.name=constant")
    before = {name: parameter.clone() for name, parameter in loop.network.named_parameters()}
    advance(loop, 24)
    for name, parameter in loop.network.named_parameters():
        torch.testing.assert_close(parameter, before[name] / (2 if parameter.ndim > 1 else 1))


def test_the_policy_that_plays_is_the_one_that_is_saved(tmp_path):
    run(tmp_path / "new", "agent.train_every=0 network.normalize=false network.scale_values=false")
    run(
        tmp_path / "old",
        "agent.acts_with_target=true agent.target_every=999 network.normalize=false network.scale_values=false",
    )
    torch.testing.assert_close(*(load_policy(tmp_path / name).network.state_dict() for name in ("new", "old")))
    assert series(tmp_path / "old", "episode_return") == series(tmp_path / "new", "episode_return")


@pytest.mark.parametrize(
    "options",
    [
        f"{PICTURES} preset=drq {SMALL} buffer=[recurrent,compressed] buffer.sequence.length=3",
        f"{PICTURES} preset=drq {SMALL} overlap=true threads=2",
        f"preset=der {SMALL}",
        f"{PICTURES} preset=spr {SMALL} network.convolutions.padding=same",
        f"{PICTURES} preset=bbf {SMALL} network.convolutions.scale=1 overlap=true "
        "agent.resets.every=3 agent.anneal.updates=2",
        f"{PICTURES} preset=btr {SMALL} network.dueling_streams=4 network.convolutions.scale=1",
        "agent=spr network.dueling_streams=4 buffer=her env.id=dqn_runner/BitFlip-v0",
        "agent=btr env.id=Taxi-v4 env.action_mask=true",
        "agent=bootstrapped bonus=rnd env.id=dqn_runner/DeepSea-v0 env.kwargs.size=4 num_envs=2",
        f"{PICTURES} bonus=rnd buffer=[recurrent,prioritized] buffer.sequence.length=3 env.frame_stack=2",
        f"{PICTURES} agent=pqn num_envs=2 buffer.n_step=4 agent.augment=shift agent.resets.every=20",
    ],
)
def test_it_resumes_exactly(tmp_path, options):
    assert_resumes_exactly(tmp_path, options, 37)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("agent.augment=shift", "observes none"),
        ("network.convolutions.scale=2", "has none of ours"),
        (f"{PICTURES} network=mlp network.convolutions.scale=2", "only exists with our convolutions"),
        ("network.motion=4 env.frame_stack=2", "network.motion is for images"),
        (f"{PICTURES} network.convolutions.spectral_norm=true", "network=impala"),
        (f"{PICTURES} network.convolutions.pool=50", "above the last map"),
        ("network.dueling=false network.dueling_streams=4", "network.dueling=true"),
        ("agent=spr network.hidden=[]", "projects through"),
        ("agent=pqn bonus=rnd", "has none"),
    ],
)
def test_refusals(tmp_path, options, reason):
    with pytest.raises(InputError, match=reason):
        run(tmp_path, options)


def test_only_one_path_through_the_deep_sea_finds_the_treasure():
    with closing(gym.make("dqn_runner.envs.make:dqn_runner/DeepSea-v0", size=5, mapping_seed=3)) as env:
        returns = []
        for path in np.ndindex(*[2] * 5):
            env.reset()
            steps = [env.step(action) for action in path]
            assert [each[2] for each in steps] == [False] * 4 + [True]
            returns.append((sum(each[1] for each in steps), steps[-1][4]["is_success"]))
    assert sorted(returns)[-2:] == [(0, False), (pytest.approx(0.99), True)]


def test_an_ensemble_reads_one_hot_inputs_as_it_does_any_others():
    ensemble, x = Ensemble(3, (100, 5, 5, 2)), torch.eye(100)[[7, 7, 99, 0]] * torch.tensor([[1.0], [-2], [3], [0]])
    found = [ensemble(each) for each in (x, x.clone().requires_grad_())]  # the second takes the plain product
    torch.testing.assert_close(*found)
    torch.testing.assert_close(*(torch.autograd.grad(each.square().sum(), ensemble.weights[0]) for each in found))


def test_the_scale_of_values_follows_the_envs_rewards_and_not_the_fading_bonus(build):
    """Fitted to the bonus, it would take the one real reward for an outlier."""
    found = []
    for bonus in (0.0, 1e-3):
        units = build(TEXTBOOK, "network.scale_values=true").learner.units
        own, ones = np.float32(np.arange(64) == 0), np.ones(64, np.float32)
        batch = Batch({}, ones, own + bonus * np.linspace(1, 2, 64), 0.95 * ones, ones, columns={NO_BONUS: own})
        units.observe(batch)
        found.append((units.centre, units.unit, units.outsized))
    assert found[0] == found[1] == (0, pytest.approx(0.3), False)


def test_a_batch_has_its_returns_without_the_bonus_too(build):
    loop = build(TEXTBOOK, "env.id=CartPole-v1 bonus=rnd")
    advance(loop, 30)
    batch = loop.learner.memory.sample(16, 30)[0]
    assert (batch.columns[NO_BONUS] == 1).all()
    assert (batch.returns > 1).all()


def test_standing_still_earns_no_bonus(build):
    loop = build(TEXTBOOK, "env.id=dqn_runner/Chain-v0 bonus=rnd env.actions=[1] buffer.n_step=1")
    advance(loop, 30)
    batch = loop.learner.memory.sample(64, 30)[0]
    stuck = batch.columns[NO_BONUS] == 1  # the chain pays for pushing against its far end
    assert 0 < stuck.sum() < 64
    assert (batch.returns[stuck] == 1).all()
    assert (batch.returns[~stuck] > 0).all()


def test_the_bonuss_scale_forgets_the_untrained_predictor(tmp_path, monkeypatch):
    options, last = "bonus=rnd bonus.lr=0.003 total_steps=900 agent.train_every=1 eval.every=0 checkpoint.every=0", {}
    for settled in (600, 10**9):
        monkeypatch.setattr(RND, "SETTLED", settled)
        run(tmp_path / str(settled), options)
        last[settled] = np.mean([value for _, value in series(tmp_path / str(settled), "bonus")[-10:]])
    assert last[600] > 2 * last[10**9]


def test_a_resume_keeps_the_moment_when_the_bonuss_scale_starts_afresh(tmp_path, monkeypatch):
    monkeypatch.setattr(RND, "SETTLED", 12)
    assert_resumes_exactly(tmp_path, "env.id=CartPole-v1 bonus=rnd", 37)
