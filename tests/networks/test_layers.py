import pytest
import torch
from run_tools import TEXTBOOK
from torch import nn

from dqn_runner.extend import Stream
from dqn_runner.networks.heads import LinearHead
from dqn_runner.networks.layers import NoisyLinear
from dqn_runner.networks.weights import Weights, sha256


def test_dueling_by_hand():
    head = LinearHead(1, 3, 2, nn.Linear, dueling=True)
    head.linear.bias.data = torch.tensor([1.0, 0, 2, 0, 6, 3, 10, 20])
    assert head(torch.zeros(1, 1)).tolist() == [[[8, 19], [9, 19], [13, 22]]]


def test_a_noisy_layer_equals_its_whole_noisy_matrix():
    torch.manual_seed(0)
    layer, x = NoisyLinear(4, 3, sigma=0.5, stream=Stream()), torch.randn(5, 4)
    assert {*layer.weight_sigma.flatten().tolist(), *layer.bias_sigma.tolist()} == {0.25}
    nn.init.uniform_(layer.weight_sigma)
    nn.init.uniform_(layer.bias_sigma)
    noise = Stream().normal(7)
    f = noise.sign() * noise.abs().sqrt()
    weight, bias = layer.weight + layer.weight_sigma * torch.outer(f[4:], f[:4]), layer.bias + layer.bias_sigma * f[4:]
    first = layer(x)
    torch.testing.assert_close(first, x @ weight.T + bias)
    assert not torch.equal(layer(x), first)
    torch.testing.assert_close(layer.eval()(x), x @ layer.weight.T + layer.bias)


def test_flat_weights_are_the_networks_own_and_a_follower_copies_statistics():
    online, target = (nn.Sequential(nn.Conv2d(2, 3, 2), nn.BatchNorm2d(3)) for _ in range(2))
    for network in (online, target):
        network.to(memory_format=torch.channels_last)
    online(torch.randn(4, 2, 3, 3))
    before = sha256(online)
    mine, theirs = Weights(target), Weights(online)
    assert sha256(online) == before
    mine.flat.fill_(1)
    theirs.flat.fill_(5)
    mine.follow(theirs, 0.25)
    assert all((parameter == 2).all() for parameter in target.parameters())
    mine.follow(theirs)
    assert sha256(target) == sha256(online) != before


@pytest.mark.parametrize("compile", ["auto", "false"])
def test_rescale_maps_the_bounds_to_one(build, compile):
    trainer = build(TEXTBOOK, f"env.id=MountainCar-v0 network.rescale=true network.hidden=[] compile={compile}")
    head = trainer.network.head.linear
    head.weight.data.copy_(torch.eye(3, 2))
    head.bias.data.zero_()
    obs = {trainer.spec.fields[0].name: torch.tensor([[[-1.2, 0.07]], [[0.6, 0]]]).numpy()}
    values = trainer.collector.actor.values(obs, trainer.collector.actor.state)
    assert values.ravel().tolist() == pytest.approx([-1, 1, 0, 1, 0, 0], abs=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        "network.dueling=true",
        "network.hidden=[] exploration=noisy",
        "network.dueling=true network.dueling_streams=4",
        "agent=qr network.weight_init=xavier",
        "agent=iqn",
        "agent=btr network.dueling=true network.dueling_streams=4",
        "agent=bootstrapped agent.prior_scale=0 bonus=rnd",
    ],
)
def test_the_output_gain_scales_the_first_values(build, options):
    obs, found = torch.linspace(-1, 1, 12).view(3, 1, 4), []
    for gain in (1, 0.25):
        trainer = build(options, f"network.output_gain={gain}")
        (name,) = (field.name for field in trainer.spec.inputs)
        found.append(trainer.learner.agent.q_values(trainer.network.eval()({name: obs})[0]))
    assert found[0].abs().min() > 0
    torch.testing.assert_close(found[1], found[0] / 4)
