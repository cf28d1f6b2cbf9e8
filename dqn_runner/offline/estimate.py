"""What a policy is worth, from logged episodes that it was not trained on. docs/logs.md has the method."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from dqn_runner.base.agent import Agent
from dqn_runner.learning.values import TorchValues, greedy, mask_of
from dqn_runner.networks.network import Network
from dqn_runner.offline.fitted import Fit, Steps, fit, partition
from dqn_runner.offline.logs import Logs, mixed
from dqn_runner.offline.weighted import Weighted
from dqn_runner.replay.windows import LAST

MOST_HELD, MOST_TRAINED = 500_000, 100_000  # rows: to estimate from, and to look up which actions were ever taken
FEWEST_EPISODES, FEWEST_STEPS = 10, 20
MOST_UNLOGGED, MOST_UNFITTED = 0.1, 0.5
FEWEST_EFFECTIVE, TRUSTED_EFFECTIVE = 20, 100  # episodes: for weights to give a figure, and to overrule the fit
ALIKE, MOST_KINDS = 100, 1000  # steps in a group of like states, at least; and such groups
SKETCHED, FEATURES, PERIODS = 64, 32, 50

FIGURES = ("estimate", "estimate_low", "estimate_high")


class Estimator:
    def __init__(self, logs: Logs, held: np.ndarray, gamma: float) -> None:
        """`held` flags the episodes to estimate from."""
        order, chosen = np.argsort(mixed(logs.keys, 2)), np.zeros(len(held), bool)
        for part, most, fewest in ((held, MOST_HELD, FEWEST_EPISODES), (~held, MOST_TRAINED, 0)):
            episodes = order[part[order]]
            chosen[episodes[: max(fewest, np.searchsorted((logs.lengths[episodes] + 1).cumsum(), most))]] = True
        self._logs, self._held, self._gamma = logs.select(chosen), held[chosen], gamma

    def __call__(self, agent: Agent, network: Network) -> dict[str, Any]:
        logs, held = self._logs, self._held
        found: dict[str, Any] = dict.fromkeys((*FIGURES, "logged_return", "disagreement", "estimate_note"))
        found |= {"estimators": {}, "estimate_episodes": int(held.sum())}
        if not logs.lengths[held].any():
            return found | {"estimate_note": "No step is held out. Raise data.holdout, or use dqn-eval --data."}
        steps = self._steps(*_choices(logs, agent, network))
        found["disagreement"] = float(1 - steps.followed[steps.logged].mean())
        weighted = None
        if logs.propensities is not None:
            weighted = Weighted((steps.followed / logs.propensities)[steps.logged], logs.lengths[held], self._gamma)
            found["effective_sample_size"] = weighted.effective_sample_size
        found["logged_return"] = self._logged_return(steps)
        if isinstance(fitted := self._fitted(steps), str):
            return found | {"estimate_note": fitted}
        each = {"fqe": _figures(fitted.value, fitted.margin)}
        headline = each["fqe"]
        if weighted:
            each |= self._reweighted(weighted, steps, fitted)
            robust = each["doubly_robust"]
            agrees = robust["estimate_low"] <= fitted.value <= robust["estimate_high"]
            if not agrees and weighted.effective_sample_size >= TRUSTED_EFFECTIVE:
                headline = robust
                found["estimate_note"] = "The propensities contradict the fit, so this is the doubly robust estimate."
        return found | headline | {"estimators": each}

    def _steps(self, choices: np.ndarray, features: np.ndarray) -> Steps:
        logs = self._logs
        is_step, discounts = logs.flags != LAST, np.full(len(choices), self._gamma)
        discounts[logs.ends[~logs.cut_off] - 1] = 0
        # Where episodes end at a fixed length, a state's value depends on the time left, which the policy may not see.
        longest = logs.lengths == logs.lengths.max()
        timed = longest.sum() >= 5 and not logs.cut_off[longest].any()
        span = int(logs.lengths.max())
        clock = timed * (logs.ages.clip(max=span - 1).astype(int) * min(span, PERIODS) // span)
        kinds = (
            partition(features, 0 * choices, is_step, max(ALIKE, is_step.sum() / MOST_KINDS)) * logs.spec.num_actions
        )
        untried = ~np.isin(kinds + choices, (kinds + logs.actions)[is_step])
        flags = is_step & self._held[logs.owners], is_step & (choices == logs.actions), untried
        return Steps(features, choices, logs.owners, clock, logs.rewards, discounts, *flags, logs.starts[self._held])

    def _fitted(self, steps: Steps) -> Fit | str:
        """Or why there can be no fit."""
        followed = steps.logged & steps.followed
        if len(steps.starts) < FEWEST_EPISODES:
            return f"Only {len(steps.starts)} episode(s) are held out. Give more data, or raise data.holdout."
        if followed.sum() < FEWEST_STEPS:
            return f"Only {followed.sum()} held-out step(s) took the policy's action. Give more data, or use agent=cql."
        if steps.discounts[followed].min() == 1:
            return "No held-out episode ends under the policy, so its return has no bound. Set agent.gamma below 1."
        found = fit(steps)
        if found.unlogged > MOST_UNLOGGED:
            return (
                "The policy takes actions that the logs never took in such states, so nothing shows what they lead "
                "to. Use agent=cql or agent=bcq, or raise their caution (agent.alpha, agent.threshold)."
            )
        if found.unfitted > MOST_UNFITTED or not found.effective_steps >= FEWEST_STEPS / 2:
            return (
                "Too few held-out steps took the policy's actions where it goes. Give more data, or raise data.holdout."
            )
        return found

    def _logged_return(self, steps: Steps) -> float | None:
        """The rewards as they came, and after a cut-off a fitted value."""
        logs = self._logs
        total = (self._gamma**logs.ages * logs.rewards)[steps.logged].sum()
        if len(cuts := logs.ends[self._held & logs.cut_off]):
            if steps.discounts[steps.logged].min() == 1:
                return None
            values = fit(steps._replace(choices=0 * steps.choices, followed=steps.logged)).values
            total += self._gamma ** logs.ages[cuts] @ values[cuts]
        return float(total / len(steps.starts))

    def _reweighted(self, weighted: Weighted, steps: Steps, fitted: Fit) -> dict[str, dict[str, Any]]:
        """Past a cut-off both take the fitted value, and so that share of its margin."""
        logs, values, rows = self._logs, fitted.values, np.flatnonzero(steps.logged)
        cut = logs.flags[rows + 1] == LAST
        later, unbegun = steps.discounts[rows] * values[rows + 1], logs.lengths[self._held] == 0
        sums = {
            "weighted_importance_sampling": (values[steps.starts] * unbegun, steps.rewards[rows] + later * cut),
            "doubly_robust": (values[steps.starts], steps.rewards[rows] + later - values[rows]),
        }
        borrowed = fitted.margin * np.mean((logs.cut_off * self._gamma**logs.lengths)[self._held])
        found = {name: _figures(weighted.mean(*each), weighted.margin(*each) + borrowed) for name, each in sums.items()}
        if weighted.effective_sample_size < FEWEST_EFFECTIVE:  # resampling so few shows little of their error
            found["weighted_importance_sampling"] = dict.fromkeys(FIGURES)
            value, _, high = found["doubly_robust"].values()
            found["doubly_robust"] = _figures(value, max(high - value, fitted.margin))
        return found


def _figures(value: float, margin: float) -> dict[str, Any]:
    return dict(zip(FIGURES, map(float, (value, value - margin, value + margin)), strict=True))


def _choices(logs: Logs, agent: Agent, network: Network) -> tuple[np.ndarray, np.ndarray]:
    """The policy's action at each row, and features: its value, then the main directions of what its head gets."""
    count, values = len(logs.flags), TorchValues(agent, network)
    choices, best, sketches = np.zeros(count, int), np.zeros(count), np.zeros((count, SKETCHED), np.float32)
    sketch = np.random.default_rng(0).standard_normal((network.features, SKETCHED), np.float32)
    seen: list[torch.Tensor] = []
    states = np.zeros((len(logs.keys), network.state_size), np.float32)
    order = np.argsort(logs.ages, kind="stable")  # a recurrent state goes from one age to the next
    groups = np.split(order, np.flatnonzero(np.diff(logs.ages[order])) + 1) if network.state_size else [order]
    size = max(32, min(4096, 2**22 // sum(field.stack * field.nbytes for field in logs.spec.fields)))
    with network.head.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
        for rows in (rows for group in groups for rows in np.array_split(group, len(group) // size + 1)):
            obs, state = logs.observations(rows), states[logs.owners[rows]]
            q = values(obs, state)
            states[logs.owners[rows]], choices[rows] = state, greedy(q, mask_of(obs))
            best[rows], sketches[rows] = q[np.arange(len(q)), choices[rows]], seen.pop().cpu().numpy() @ sketch
    size = np.square(sketches).mean(dtype=float)
    sketches -= sketches.mean(axis=0, dtype=float)
    variances, directions = np.linalg.eigh((sketches.T @ sketches).astype(float) / count)
    real = variances > 1e-6 * max(variances[-1], size / 100)  # the rest is rounding
    features = sketches @ directions[:, real][:, ::-1][:, :FEATURES].astype(np.float32)
    if real.any() and best.std() > 1e-6 * abs(best).max():
        value = (best - best.mean()) / best.std() * variances.sum() ** 0.5
        features = np.c_[value.astype(np.float32), features]
    return choices, features


def told(found: Mapping[str, Any]) -> str:
    """An estimate in words."""
    if found["estimate"] is None:
        text = "none, as the logs cannot support one"
    else:
        text = "{estimate:,.4g} (95% interval {estimate_low:,.4g} to {estimate_high:,.4g})".format_map(found)
    if found["logged_return"] is not None:
        text += f"; the logging policy has {found['logged_return']:,.4g}"
    if found["disagreement"] is not None:
        text += f"; the two differ on {found['disagreement']:.0%} of decisions"
    return f"{text}. {found['estimate_note'] or ''}".strip()
