import numpy as np
import pytest

from dqn_runner.distributed.merge import merge, reward_shares


def test_a_whole_change_arrives_bit_for_bit():
    pulled, trained = np.float32([1.0]), np.float32([1e-9])
    assert pulled + (trained - pulled) != trained
    assert merge(pulled, pulled, [trained], [1.0]) == trained


def test_changes_are_measured_from_the_pull_and_added_to_the_current_weights():
    current, pulled, first, second = (np.float32([value]) for value in (10, 1, 5, -7))
    assert merge(current, pulled, [first, second], [0.75, 0.25]) == 10 + 3 - 2
    assert merge(current, pulled, [first], [1.0]) == 14
    assert [current, pulled, first, second] == [10, 1, 5, -7]


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1, -500), (1e-6, 0), (1e9, -1e9)])
def test_reward_shares_ignore_the_sign_and_scale_of_returns(scale, shift):
    returns = [[scale * value + shift for value in recent] for recent in ([2, 4], [0], [1])]
    assert reward_shares(returns) == pytest.approx([4 / 7, 1 / 7, 2 / 7])


@pytest.mark.parametrize("returns", [[[-200], [-200]], [[0], [0]], [[5], []], [[], []]])
def test_reward_shares_are_equal_with_nothing_to_go_by(returns):
    assert reward_shares(returns) == [0.5, 0.5]
