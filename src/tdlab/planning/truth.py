"""The exact figures that learning is judged by. Each is None without a model, or if it would take too long.

Returns are undiscounted and cut at the time limit, as learning curves are. A problem that has no time limit,
being a continuing one, is measured in reward per step. Start values are discounted and have no time limit.
"""

import contextlib
import math
from typing import Any, NamedTuple

import numpy as np

from tdlab.planning import average
from tdlab.planning.batch import EDGES_PER_CALL, MANY_EDGES, Chains, DenseChain, ListedChains, TooSlow
from tdlab.planning.chains import LongRun, chain_of
from tdlab.planning.dynamics import EPS, Dynamics, Layout, Values, largest
from tdlab.planning.evaluate import evaluate
from tdlab.planning.solve import solve
from tdlab.planning.watch import Watch
from tdlab.problems.problem import Problem
from tdlab.threads import plain_blas

MOST_OUTCOMES = 3_000_000
MOST_STATES = 100_000
BUDGET = 3e8  # Edges that one figure may follow, which takes a second or two.
BATCH_EDGES = 4_000_000
MOST_EDGES = 12_000_000  # Of all policies together, if they are listed.
MOST_CELLS = 200_000_000  # And if they are dense.


class PolicyReturns(NamedTuple):
    """One entry for each policy, from the start distribution."""

    returns: Values
    finishing: Values  # The probability that an episode ends within the time limit.
    start_values: (
        Values  # At γ=1: ±inf for an endless loop that pays or costs, and NaN where there is no limit.
    )


def is_small(problem: Problem) -> bool:
    model = problem.model
    return model is not None and model.rows.size <= MOST_OUTCOMES and len(model.states) <= MOST_STATES


def optimal_start_value(problem: Problem) -> float | None:
    """The best discounted value of the start distribution. None, too, where it is unbounded."""
    if not is_small(problem) or (problem.continuing and problem.gamma == 1):
        return None
    try:
        return solve(problem).start_value
    except ValueError:
        return None


def optimal_return(problem: Problem) -> float | None:
    """The most that any policy earns within the time limit, or per step."""
    if problem.model is None or not is_small(problem):
        return None
    dynamics, start = Layout(problem.model, 1.0).dynamics, problem.model.start
    with plain_blas():
        if problem.time_limit is not None:
            return _best_within(dynamics, start, problem.time_limit)
        try:
            return float(start @ average.best_rate(dynamics, Watch("Solving", 1000)).gains)
        except ValueError:
            return None


def _best_within(dynamics: Dynamics, start: Values, limit: int) -> float | None:
    values = rise = np.zeros(dynamics.size)
    most = int(BUDGET / (dynamics.rows.size / 4 + EDGES_PER_CALL))
    for step in range(1, min(limit, most) + 1):
        old_rise, old, values = rise, values, dynamics.best(dynamics.q(values))
        rise = values - old
        noise = 4 * EPS * largest(values)
        # Backward induction has settled once each step adds the same, and no action leads to more of it.
        if step % 8 == 0 and largest(rise - old_rise) <= noise:
            if largest(rise) <= noise:
                break
            moving = abs(rise) > 1e6 * noise
            if (moving | (abs(rise) <= noise)).all() and (
                dynamics.best(dynamics.matrix @ rise) <= rise + noise
            ).all():
                values = values + (limit - step) * rise * moving
                break
    else:
        if limit > most:
            return None
    return float(start @ values[: len(start)])


def policy_returns(problem: Problem, tables: Any) -> PolicyReturns | None:
    """Judge policies given as action indices (runs, observations) or probabilities (runs, observations, actions)."""
    if problem.model is None or not is_small(problem):
        return None
    tables, model = np.asarray(tables), problem.model
    # Runs often learn the same policy.
    numbers: dict[bytes, int] = {}
    number = np.array([numbers.setdefault(table.tobytes(), len(numbers)) for table in tables])
    distinct = tables[np.unique(number, return_index=True)[1]]
    layout, S = Layout(model, 1.0), len(model.states)
    is_mixed = tables.ndim == 3 and np.count_nonzero(distinct) > len(distinct) * S
    edges = model.rows.size * (1 if is_mixed else S / layout.rows)
    dense = edges >= max(MANY_EDGES, S**2 / 8)
    edges = max(edges, model.rewards.size)
    if len(distinct) * S**2 > MOST_CELLS if dense else len(distinct) * edges > MOST_EDGES:
        return None
    batches = math.ceil(len(distinct) / (1 if dense else np.clip(BATCH_EDGES // edges, 1, 256)))
    kind = DenseChain if dense else ListedChains
    try:
        with plain_blas():
            parts = [
                _judge(
                    problem, layout, some, kind.of(layout, _tables(layout, some)), len(some) / len(distinct)
                )
                for some in np.array_split(distinct, batches)
            ]
    except TooSlow:
        return None
    return PolicyReturns(*np.concatenate(parts, axis=1)[:, number])


def _judge(problem: Problem, layout: Layout, policies: Any, chains: Chains, share: float) -> Values:
    """These policies are a `share` of all, and have that share of the budget."""
    runs, budget = len(policies), 4 * BUDGET * min(share, 1 / 4)

    def from_start(by_node: Values) -> Values:
        return chains.by_run(chains.start * by_node, runs)

    if problem.time_limit is not None:
        returns = from_start(chains.totals(chains.rewards, 1.0, problem.time_limit, budget))
        finishing = from_start(chains.totals(chains.ending, 1.0, problem.time_limit, budget)).clip(0, 1)
    else:
        finishing = np.zeros(runs)
        try:
            returns = from_start(chains.rates(budget))
        except TooSlow:
            _afford(layout, runs / share)
            returns = np.array([_rate(layout, policy) for policy in policies])
    if problem.continuing and problem.gamma == 1:
        return np.array([returns, finishing, np.full(runs, np.nan)])
    try:
        values = _start_values(chains, runs, problem.gamma, budget / 4)
    except TooSlow:
        _afford(layout, runs / share)
        values = np.full(runs, np.nan)
    for run in np.flatnonzero(np.isnan(values)):
        with contextlib.suppress(ValueError):
            values[run] = evaluate(problem, _table(layout, policies[run])).start_value
    return np.array([returns, finishing, values])


def _start_values(chains: Chains, runs: int, gamma: float, budget: float) -> Values:
    """NaN where a policy may loop for ever among rewards and costs, which takes a closer look."""
    paying = chains.reaching(chains.rewards != 0)
    trapped = np.zeros_like(paying) if gamma < 1 else ~chains.reaching((chains.ending > 0) | ~paying)
    gains, losses = (chains.by_run(trapped & (sign * chains.rewards > 0), runs) > 0 for sign in (1, -1))
    finite = chains.keeping(paying & ~(gains | losses)[chains.run])
    steps = 2**62 if gamma == 1 else 1 + math.ceil(math.log(EPS) / math.log(max(gamma, EPS)))
    values = finite.by_run(finite.start * finite.totals(finite.rewards, gamma, steps, budget), runs)
    return np.select([gains & losses, gains, losses], [np.nan, np.inf, -np.inf], values)


def _afford(layout: Layout, runs: float) -> None:
    """Policies that are too large to treat together are solved one by one, if they are few enough."""
    if runs * (layout.dynamics.size + layout.dynamics.rows.size / 500) > 500_000:
        raise TooSlow


def _table(layout: Layout, policy: Any) -> Values:
    return policy if policy.ndim == 2 else (policy[:, None] == np.arange(len(layout.model.actions))) * 1.0


def _tables(layout: Layout, policies: Any) -> Any:
    """Probabilities (runs, states, actions), with none in terminal states."""
    model = layout.model
    policies = policies if model.observed is None else policies[:, model.observed]
    tables = policies if policies.ndim == 3 else policies[..., None] == np.arange(len(model.actions))
    tables = tables * ~model.terminal[:, None]
    if model.available is not None and tables[:, ~model.available].any():
        raise ValueError("a policy takes an action that is not available")
    return tables


def _rate(layout: Layout, policy: Any) -> float:
    table = _table(layout, policy).copy()
    table[layout.model.terminal[: len(table)]] = np.arange(table.shape[1]) == 0
    chain = chain_of(layout.dynamics, layout.weights(table))
    return float(layout.model.start @ LongRun(chain).average(chain.rewards))
