from functools import partial

import pytest
import torch
from run_tools import compose
from torch import optim

from dqn_runner.learning.optimizer import Optimizer

REFERENCES = {
    "adam optimizer.eps=0.01 optimizer.betas=[0.8,0.9]": partial(optim.Adam, eps=0.01, betas=(0.8, 0.9)),
    "adamw optimizer.eps=0.01": partial(optim.AdamW, eps=0.01),
    "rmsprop optimizer.eps=0.01": partial(optim.RMSprop, eps=0.01, alpha=0.95, centered=True),
    "rmsprop optimizer.eps=0.01 optimizer.momentum=0.5": partial(
        optim.RMSprop, eps=0.01, alpha=0.95, centered=True, momentum=0.5
    ),
    "sgd": optim.SGD,
    "sgd optimizer.momentum=0.9": partial(optim.SGD, momentum=0.9),
}


@pytest.mark.parametrize("typed", REFERENCES)
def test_it_follows_torch_optim_through_clipping_a_schedule_and_a_restore(typed):
    schedule = "optimizer.schedule.name=linear optimizer.schedule.steps=20 optimizer.schedule.final=0"
    config = compose(f"optimizer={typed} optimizer.lr=0.1 optimizer.weight_decay=0.2", schedule).optimizer
    generator = torch.Generator().manual_seed(0)
    weights, gradient = torch.randn(30, generator=generator), torch.zeros(30)
    theirs = torch.nn.Parameter(weights.clone())
    reference, optimizer = REFERENCES[typed]([theirs], weight_decay=0.2), Optimizer(config, 5.0, weights, gradient)
    for step in range(10):
        theirs.grad = torch.randn(30, generator=generator) * (0.1 if step % 2 else 10)
        gradient.copy_(theirs.grad)
        reference.param_groups[0]["lr"] = 0.1 * (1 - step / 20)
        torch.testing.assert_close(optimizer.step(step), torch.nn.utils.clip_grad_norm_(theirs, 5.0))
        reference.step()
        torch.testing.assert_close(weights, theirs.data)
        if step == 4:
            state, optimizer = optimizer.state_dict(), Optimizer(config, 5.0, weights, gradient)
            optimizer.load_state_dict(state)
