"""Modified policy iteration, tuned for discounted models that mix quickly.

An error that all states share cancels in the bound, so only the span of a sweep's change has to fall.
"""

import numpy as np

from tdlab.planning import loops
from tdlab.planning.dynamics import EPS, Backup, Dynamics, Estimate, Indices, Values, largest, span, unsigned
from tdlab.planning.watch import Watch
from tdlab.problems.rows import Rows
from tdlab.threads import in_parallel


def settle(dynamics: Dynamics, goal: float, watch: Watch) -> Estimate:
    """It gives up as soon as the span stops halving."""
    policy = _SparsePolicy(dynamics) if dynamics.large else _DensePolicy(dynamics)
    values, backup = np.zeros(dynamics.size), dynamics.greedy(dynamics.rewards.copy())
    allowance, share = np.inf, 0.3 if dynamics.large else 1e-3
    while True:
        change = span(backup.values - values)
        goal = max(goal, 4 * EPS * largest(backup.values))
        watch.tick(change, goal)
        if change <= goal and not dynamics.large:
            return Estimate(values, backup)
        if change <= goal or change > allowance:
            return Estimate(backup.values, settled=change <= goal)
        allowance = min(allowance / 2, 4 * change)
        policy.adopt(backup.choices)
        # Early policies are soon replaced, so each is evaluated more closely than the one before.
        old, values = values, _evaluate_partly(policy, backup.values, max(goal, share * change))
        share *= 0.4 if share > 0.1 else 0.1 if dynamics.large else 0.0
        backup = policy.improve(backup, old, values)


class _DensePolicy:
    def __init__(self, dynamics: Dynamics) -> None:
        self.dynamics = dynamics

    def adopt(self, choices: Indices) -> None:
        self.P, self.r = self.dynamics.matrix[choices], self.dynamics.rewards[choices]

    def follow(self, values: Values) -> Values:
        return self.r + self.P.dot(self.dynamics.gamma * values)

    def improve(self, backup: Backup, old: Values, values: Values) -> Backup:
        return self.dynamics.backup(values)


class _SparsePolicy:
    """The chosen rows are copied side by side, where they are read several times faster."""

    def __init__(self, dynamics: Dynamics) -> None:
        self.dynamics, size = dynamics, dynamics.size
        self.held = np.full(size, -1, dynamics.first.dtype)
        slots = np.zeros(size + 1, dynamics.pointers.dtype)
        if dynamics.rows.longest * len(dynamics.rewards) <= 1.25 * len(dynamics.successors):
            slots[1:] = dynamics.rows.longest
        else:
            slots[1:] = np.maximum.reduceat(dynamics.lengths, dynamics.first[:-1])
        slots.cumsum(out=slots)
        entries = np.zeros(slots[-1], np.int32), np.zeros(slots[-1])
        self.rows = np.arange(size + 1, dtype=dynamics.first.dtype)
        self.chain = Dynamics(
            self.rows, Rows(slots, *entries), np.empty(size), dynamics.terminal, dynamics.gamma
        )

    def adopt(self, choices: Indices) -> None:
        chain = self.chain
        slots = chain.first, chain.pointers, unsigned(chain.successors), chain.probabilities, chain.rewards
        copy_rows = loops.compiled(loops.copy_rows)
        arguments = self.dynamics.arrays, unsigned(choices), unsigned(self.held), slots
        in_parallel(lambda states: copy_rows(*arguments, states.start, states.stop), self.dynamics.blocks)

    def follow(self, values: Values) -> Values:
        return self.chain.follow(values, self.rows[:-1])

    def improve(self, backup: Backup, old: Values, values: Values) -> Backup:
        """No q can have risen by more than the values have, which rules out most rows unread."""
        dynamics, challenge = self.dynamics, loops.compiled(loops.challenge)
        rise = dynamics.gamma * float((values - old).max())
        backup = backup._replace(values=self.follow(values))
        arguments = dynamics.arrays, dynamics.gamma, values, rise, (*backup[:2], unsigned(backup.choices))

        def work(states: slice) -> None:
            room = np.empty((dynamics.first[states.stop] - dynamics.first[states.start], 2), np.uint32)
            challenge(*arguments, room, states.start, states.stop)

        in_parallel(work, dynamics.blocks)
        return backup


def _evaluate_partly(policy: _DensePolicy | _SparsePolicy, values: Values, goal: float) -> Values:
    """Follow the policy while that is still making headway."""
    changes = []
    while True:
        old, values = values, policy.follow(values)
        changes.append(span(values - old))
        if not changes[-1] > goal or (len(changes) > 6 and changes[-1] > 0.75 * changes[-7]):
            return values
