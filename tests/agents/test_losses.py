"""Each agent's loss against values worked by hand, or against plain loops."""

import math

import numpy as np
import pytest
import torch

from dqn_runner.agents.c51 import project
from dqn_runner.agents.dqn import squash, unsquash
from dqn_runner.config.schema import AgentConfig
from dqn_runner.extend import A2C, C51, DQN, QR, CVaR, Transitions

STEPS, ACTIONS = 6, 3


def make(kind, **changes):
    counts = dict.fromkeys(("batch_size", "learning_starts", "train_every", "updates", "target_every", "target_tau"), 1)
    settings = {"name": "dqn", "gamma": 0.5, "double": False, "loss": "huber", "max_grad_norm": None}
    return kind(AgentConfig(**{**counts, **settings, **changes}))


def one_step(outputs, action, reward, discount, target, choice=None, mask=None, next_mask=None):
    def rows(values):
        return torch.tensor(values, dtype=torch.float32).view(1, len(values), -1)

    masks = [None if each is None else torch.tensor([each], dtype=torch.bool) for each in (mask, next_mask)]
    numbers = torch.tensor([action]), torch.tensor([float(reward)]), torch.tensor([float(discount)])
    return Transitions(rows(outputs).requires_grad_(), *numbers, rows(target), rows(choice or target), *masks)


def random_batch(width):
    """With true ends, masks, and an online network that disagrees with the target."""
    generator = torch.Generator().manual_seed(0)
    outputs, target, choice = 2 * torch.randn(3, STEPS, ACTIONS, width, generator=generator)
    returns = torch.tensor([0.3, -1.0, 5.0, -4.0, 0.0, 1.0])
    discounts = torch.tensor([0.9, 0.0, 0.81, 0.9, 1.0, 0.5])
    mask = torch.tensor([[1, 1, 1], [0, 1, 1], [1, 0, 1], [1, 1, 0], [0, 0, 1], [1, 0, 0]], dtype=torch.bool)
    return Transitions(
        outputs.requires_grad_(), torch.arange(STEPS) % 3, returns, discounts, target, choice, None, mask
    )


def best(batch, b, value):
    allowed = [a for a in range(ACTIONS) if batch.next_mask[b, a]]
    return max(allowed, key=lambda a: float(value(batch.next_choice[b, a])))


def assert_matches(losses, naive, batch):
    """In value and in gradient."""
    naive = torch.stack(naive)
    torch.testing.assert_close(losses, naive, rtol=1e-4, atol=1e-5)
    ours, theirs = (torch.autograd.grad(each.sum(), batch.outputs)[0] for each in (losses, naive))
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("loss", "q", "expected", "slope"), [("huber", 2, 2.5, -1), ("huber", 5.5, 0.125, 0.5), ("mse", 2, 9, -6)]
)
def test_dqn_measures_the_taken_action_against_a_target_of_five(loss, q, expected, slope):
    batch = one_step([100, q], 1, 1, 0.5, [8, 3])
    losses, errors = make(DQN, loss=loss).loss(batch)
    assert (losses.item(), errors.item()) == (expected, 5 - q)
    assert torch.autograd.grad(losses, batch.outputs)[0].flatten().tolist() == [0, slope]


def test_double_dqn_values_the_online_choice_with_the_target_network():
    assert make(DQN).target(one_step([0, 0], 0, 1, 0.5, [8, 3], choice=[0, 70])).item() == 2.5


def test_the_target_skips_a_masked_action():
    assert make(DQN).target(one_step([0, 0, 0], 0, 0, 1, [9, 2, 1], next_mask=[0, 1, 1])).item() == 2


def test_squashing():
    assert squash(torch.tensor([8.0, -3.0, 0.0])).tolist() == pytest.approx([2.008, -1.003, 0])
    values = torch.tensor([-1e5, -30, -0.5, 0, 1e-2, 1, 999, 1e6])
    torch.testing.assert_close(unsquash(squash(values)), values, rtol=1e-5, atol=1e-6)
    agent, batch = make(DQN, squash=True), one_step([2.008, -1.003], 0, 11, 0.5, [2.008, 0])
    assert agent.q_values(batch.outputs)[0].tolist() == pytest.approx([8, -3], rel=1e-5)
    assert agent.target(batch).item() == pytest.approx(3.015, rel=1e-5)  # h(11 + 0.5 * 8)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([0, 1, 2], [0.2, 0.3, 0.5]),
        ([0.5, 1, 1.75], [0.1, 0.525, 0.375]),
        ([-9, 2, 9], [0.2, 0, 0.8]),
        ([1, 1, 1], [0, 1, 0]),
    ],
)
def test_the_c51_projection_by_hand(values, expected):
    projected = project(torch.tensor([values], dtype=torch.float32), torch.tensor([[0.2, 0.3, 0.5]]), torch.arange(3.0))
    assert projected[0].tolist() == pytest.approx(expected, abs=1e-6)


def test_c51_against_loops():
    agent, batch, atoms, naive = make(C51, atoms=5, v_min=-2, v_max=4), random_batch(5), [-2, -0.5, 1, 2.5, 4], []

    def mean(logits):
        return sum(z * p for z, p in zip(atoms, logits.softmax(0), strict=True))

    for b in range(STEPS):
        mass = torch.zeros(5)
        for z, p in zip(atoms, batch.next_outputs[b, best(batch, b, mean)].softmax(0), strict=True):
            moved = min(4, max(-2, float(batch.returns[b] + batch.discounts[b] * z)))
            mass += p * torch.tensor([max(0, 1 - abs(moved - atom) / 1.5) for atom in atoms])
        naive.append(-(mass * batch.outputs[b, batch.actions[b]].softmax(0).log()).sum())
    losses, priorities = agent.loss(batch)
    assert_matches(losses, naive, batch)
    assert priorities.tolist() == losses.tolist()
    assert agent.q_values(batch.outputs)[2, 1].item() == pytest.approx(mean(batch.outputs[2, 1]).item(), abs=1e-5)


def test_qr_by_hand():
    # Targets 1 and 3. The quantile 0, at τ = 1/4: (0.5 + 2.5)/2/4. The quantile 4, at τ = 3/4: (2.5 + 0.5)/2/4.
    losses, _ = make(QR, quantiles=2).loss(one_step([[0, 4]], 0, 1, 0.5, [[0, 4]]))
    assert losses.item() == 0.75


@pytest.mark.parametrize("kappa", [1, 2.5])
def test_qr_against_loops(kappa):
    batch, naive = random_batch(4), []
    for b in range(STEPS):
        total = 0
        for i, theta in enumerate(batch.outputs[b, batch.actions[b]], 1):
            for z in batch.next_outputs[b, best(batch, b, torch.mean)]:
                u = batch.returns[b] + batch.discounts[b] * z - theta
                huber = u * u / 2 if abs(u) <= kappa else kappa * (abs(u) - kappa / 2)
                total = total + abs((i - 0.5) / 4 - float(u < 0)) * huber / kappa / 4
        naive.append(total)
    losses, priorities = make(QR, quantiles=4, kappa=kappa).loss(batch)
    assert_matches(losses, naive, batch)
    assert priorities.tolist() == losses.tolist()


def test_cvar_against_loops():
    n, batch, naive = 4, random_batch(8), []
    for b in range(STEPS):
        c = [0] + [batch.next_outputs[b, best(batch, b, lambda row, i=i: row[n + i]), n + i] for i in range(n)]
        z = [n * (j / n * c[j] - (j - 1) / n * c[j - 1]) for j in range(1, n + 1)]
        total = 0
        for i in range(n):
            level, var, cvar = (i + 1) / n, *batch.outputs[b, batch.actions[b], [i, n + i]]
            for atom in z:
                u = batch.returns[b] + batch.discounts[b] * atom - var
                total = total + (level - float(u < 0)) * u + ((var + min(u, 0) / level).detach() - cvar) ** 2
        naive.append(total / n**2)
    assert_matches(make(CVaR, quantiles=n).loss(batch)[0], naive, batch)


@pytest.mark.parametrize(("alpha", "expected"), [(0.01, -6), (0.25, -6), (0.375, -3), (0.75, 1), (1, 2)])
def test_cvar_acts_on_its_cvar_head_at_the_chosen_level(alpha, expected):
    outputs = torch.tensor([[[50.0, 60, 70, 80, -6, 0, 1, 2]]])
    assert make(CVaR, quantiles=4, alpha=alpha).q_values(outputs).item() == pytest.approx(expected)
    assert make(CVaR, quantiles=4).training_values(outputs, np.array([alpha])).item() == pytest.approx(expected)


def test_a2c_by_hand():
    """The third action is masked, which leaves a policy of (1/4, 3/4). G = 2·1 + 0.5·8 and V = 4."""
    batch = one_step([0, math.log(3), 50, 4], 0, 1, 0.5, [99, 99, 99, 8], mask=[1, 1, 0])
    losses, advantage = make(A2C, entropy=0.1, value_weight=0.5, reward_scale=2).loss(batch)
    entropy = 0.25 * math.log(4) + 0.75 * math.log(4 / 3)
    assert advantage.item() == 2
    assert losses.item() == pytest.approx(2 * math.log(4) + 0.5 * 4 - 0.1 * entropy)
    push = -2 * 0.75 + 0.1 * 0.25 * (math.log(0.25) + entropy)
    gradient = torch.autograd.grad(losses, batch.outputs)[0].flatten()
    assert gradient.tolist() == pytest.approx([push, -push, 0, -2], abs=1e-6)
