"""LSTD (Sutton & Barto, Section 9.8) and least-squares policy iteration (Lagoudakis & Parr, 2003)."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import splu

from tdlab.offline.features import Matrix, of_points, of_states
from tdlab.offline.log import Log
from tdlab.offline.results import Coverage, Fit, LoggedPolicy
from tdlab.offline.target import target_at, target_table
from tdlab.policy import Policy
from tdlab.problems.spaces import Continuous, Finite
from tdlab.progress import Progress

Floats = NDArray[np.float64]
RIDGE = 1e-6
MAX_IMPROVEMENTS = 100
PATIENCE = 10  # Improvements without a steadier policy, after which LSPI gives up.
MAX_UNKNOWNS = 50_000
DENSE_UNKNOWNS = 6000


class _System:
    """The sums over the log that the least-squares equations are made of."""

    def __init__(self, log: Log, gamma: float, features: Any, ridge: float) -> None:
        self.log, self.gamma, self.ridge = log, gamma, ridge
        self.encode = None
        if isinstance(log.states, Continuous):
            assert log.points is not None
            self.encode = of_points(features, log, log.states)
            X = self.encode(log.points)
        else:
            X = of_states(features, log)
        self.all_features = X
        # support[i, a]: whether feature i is active in any row that takes action a.
        self.support = np.asarray(abs(X).T @ (log.counts * 1.0)) > 0
        self.used = np.flatnonzero(self.support.any(axis=1))
        if not 0 < self.support.sum() <= MAX_UNKNOWNS:
            raise ValueError(
                f"the data gives these features {self.support.sum():,} weights, and least squares takes 1 to "
                f"{MAX_UNKNOWNS:,}: use fewer tiles, or the method 'model' for finitely many states"
            )
        self.X = X[:, self.used]
        S, A = log.shape
        self.rewards = np.bincount(log.pairs, log.r, S * A).reshape(S, A)
        going_on = [(log.a == a) & ~log.terminated for a in range(A)]
        self.moves = [
            sparse.csr_array((np.ones(m.sum()), (log.s[m], log.s_next[m])), (S, S)) for m in going_on
        ]

    def state_weights(self) -> Floats:
        """Solve Σ x(s) [x(s) − γ x(s')]ᵀ w = Σ r x(s)."""
        visits = sparse.diags_array(self.log.counts.sum(axis=1) * 1.0)
        A = self.X.T @ ((visits - self.gamma * sum(self.moves)) @ self.X)
        w = np.zeros(len(self.support))
        w[self.used] = self._solve(A, self.X.T @ self.rewards.sum(axis=1))
        return w

    def action_weights(self, policy: Floats, rewards: Floats | None = None) -> Floats:
        """The same for x(s, a), which is x(s) in the block of action a, with a' drawn from `policy`."""
        X, counts, blocks = self.X, self.log.counts, []
        for a, moves in enumerate(self.moves):
            steps = [-self.gamma * moves @ sparse.diags_array(chances) for chances in policy.T]
            steps[a] = steps[a] + sparse.diags_array(counts[:, a] * 1.0)
            blocks.append([sparse.csr_array(X.T @ (step @ X)) for step in steps])
        b = (X.T @ (self.rewards if rewards is None else rewards)).ravel("F")
        known = np.flatnonzero(self.support[self.used].ravel("F"))
        w = np.zeros(self.support.shape[::-1])
        w[self.support.T] = self._solve(sparse.block_array(blocks, format="csr")[known][:, known], b[known])
        return w.T

    def _solve(self, A: Matrix, b: Floats) -> Floats:
        """The ridge settles the weights that the data leaves open, as overlapping tiles do."""
        A = sparse.csc_array(A)
        # In proportion to the features' own scale, so that their units do not matter.
        entries = self.X.data if sparse.issparse(self.X) else self.X[self.X != 0]
        A = A + self.ridge * np.median(abs(entries)) ** 2 * sparse.eye_array(len(b), format="csc")
        try:
            dense = len(b) <= DENSE_UNKNOWNS and A.nnz > 0.01 * len(b) ** 2
            w = np.linalg.solve(A.toarray(), b) if dense else splu(A).solve(b)
        except (np.linalg.LinAlgError, RuntimeError):
            w = np.full(len(b), np.nan)
        if not np.isfinite(w).all():
            raise ValueError("the least-squares equations have no solution: raise ridge, or lower gamma")
        return w

    def require_bounded(self, weights: Floats) -> None:
        """Undiscounted, an endless loop has no value, and only the ridge keeps it near reward / ridge."""
        sizes = abs(self.log.r[self.log.r != 0])
        if self.gamma < 1 or not len(sizes):
            return
        values = (self.all_features @ weights)[self.log.counts > 0]
        if abs(values).max() > max(0.01 * np.median(sizes) / min(self.ridge, RIDGE), sizes.sum()):
            raise ValueError(
                "at gamma=1 the values are unbounded, as some loop never ends: use a gamma below 1"
            )

    def covered(self) -> NDArray[np.bool_]:
        """In a finite state, the logged actions; elsewhere, those logged nearby."""
        near = _covered(self.all_features, self.support)
        logged = self.log.counts > 0
        return near if self.encode else np.where(logged.any(axis=1, keepdims=True), logged, near)

    def dead_ends(self, covered: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """The rows that go on to a finite state which no row leaves, and to which the features do not reach."""
        log = self.log
        rows = np.zeros(len(log.s), bool) if self.encode else log.dead_ends & ~covered[log.s_next].any(axis=1)
        log.require_endings(rows)
        return rows


def _covered(X: Matrix, support: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """An action is covered if it was logged with at least half as many active features as any other."""
    shared = (X != 0) @ (support * 1.0)
    return (shared > 0) & (2 * shared >= shared.max(axis=1, keepdims=True))


def _greedy(q: Floats, covered: NDArray[np.bool_]) -> Floats:
    return ((np.arange(q.shape[1]) == np.where(covered, q, -np.inf).argmax(axis=1)[:, None]) & covered) * 1.0


def lstd(log: Log, gamma: float, features: Any = None, policy: Any = None, ridge: float = RIDGE) -> Fit:
    """The linear TD fixed point: of the logged behaviour, or of `policy`."""
    system = _System(log, gamma, features, ridge)
    X, covered = system.all_features, system.covered()
    dead_ends = system.dead_ends(covered)
    notes = log.dead_end_note(dead_ends, "0")
    if policy is None:
        w = system.state_weights()
        targets = system.rewards + gamma * np.column_stack([moves @ (X @ w) for moves in system.moves])
        weights, table = system.action_weights(np.zeros(log.shape), targets), log.behaviour()
        return _answer("lstd", system, weights, table, state_weights=w, notes=notes)
    entered = np.bincount(log.s_next[log.dead_ends & ~dead_ends], minlength=log.shape[0]) > 0
    table = target_table(policy, log, also=entered)
    # Features may stand in for an action that this state lacks, but not for one that nothing near it has.
    unknown = (table > 0) & ~covered & ~_covered(X, system.support) & log.visited[:, None]
    if unknown.any():
        action = log.actions.labels[np.argwhere(unknown)[0, 1]]
        raise ValueError(
            f"policy takes action {action!r} where the data never does, nor nearby: use coarser features"
        )
    return _answer("lstd", system, system.action_weights(table), table, target=policy, notes=notes)


def lspi(log: Log, gamma: float, features: Any = None, ridge: float = RIDGE) -> Fit:
    """Evaluate by LSTD and become greedy among the covered actions, until the policy stays the same."""
    system = _System(log, gamma, features, ridge)
    covered = system.covered()
    dead_ends, worst = system.dead_ends(covered), log.worst_value(gamma)
    notes = log.dead_end_note(dead_ends, f"{worst:.6g}")
    stops = np.bincount(log.pairs[dead_ends], minlength=log.counts.size).reshape(log.shape)
    rewards = system.rewards + gamma * worst * stops
    table = covered / np.maximum(covered.sum(axis=1, keepdims=True), 1)
    least_gap, best_at = np.inf, 0
    with Progress("Improving the policy") as progress:
        for improvement in range(MAX_IMPROVEMENTS):
            progress.update(improvement / MAX_IMPROVEMENTS)
            weights = system.action_weights(table, rewards)
            q = system.all_features @ weights
            greedy = _greedy(q, covered)
            gains, table = ((greedy - table) * q).sum(axis=1), greedy
            unsettled = np.mean(gains > 1e-9 * abs(q).max())
            if not unsettled:
                return _answer("lspi", system, weights, greedy, notes=notes)
            # With features the policies may cycle, so keep the one that was nearest to greedy in its own values.
            if gains.mean() < least_gap:
                least_gap, best_at, best = gains.mean(), improvement, (weights, greedy, unsettled)
            if improvement >= best_at + PATIENCE:
                break
    weights, greedy, unsettled = best
    note = (
        f"The policy did not settle in {improvement + 1} improvements. This is the steadiest one, which still "
        f"changed in {unsettled:.2%} of the states: more data or other features may help."
    )
    return _answer("lspi", system, weights, greedy, notes=[*notes, note])


def _answer(
    method: str,
    system: _System,
    weights: Floats,
    table: Floats,
    *,
    state_weights: Floats | None = None,
    target: Any = None,
    notes: list[str],
) -> Fit:
    log, X = system.log, system.all_features
    system.require_bounded(weights)
    coverage = Coverage.of(log, table, *notes)
    absent = -np.inf if method == "lspi" else np.nan
    if isinstance(log.states, Finite):
        covered = system.covered() | (table > 0)
        v = (table * (X @ weights)).sum(axis=1) if state_weights is None else X @ state_weights
        v[~(table if state_weights is None else covered).any(axis=1)] = np.nan
        q = np.where(covered, X @ weights, absent)
        q[~covered.any(axis=1)] = np.nan
        ended = log.final_states()
        v[ended], q[ended] = 0.0, 0.0
        policy = LoggedPolicy(log.states, log.actions, table * ~ended[:, None])
        return Fit(method, system.gamma, log.states, log.actions, policy, coverage, (v, q), weights=weights)
    assert system.encode is not None
    greedy = LinearPolicy(log.states, log.actions, system.encode, weights, system.support)
    return ContinuousFit(
        method, system.gamma, log.states, log.actions, greedy, coverage, None,
        weights=weights, state_weights=state_weights, target=target, absent=absent,
    )  # fmt: skip


@dataclass(eq=False, repr=False)
class LinearPolicy(Policy):
    """Greedy in linear action values, among the actions that the data covers near a state."""

    observations: Continuous
    actions: Finite
    encode: Callable[[Floats], Matrix]
    weights: Floats
    support: NDArray[np.bool_]

    def features(self, observation: Any) -> Matrix:
        return self.encode(self.observations.vector(observation)[None])

    def q(self, observation: Any) -> Floats:
        """NaN for an action that is not covered."""
        x = self.features(observation)
        return np.where(_covered(x, self.support), x @ self.weights, np.nan)[0]

    def probabilities(self, observation: Any) -> Floats:
        q = self.q(observation)
        if np.isnan(q).all():
            raise ValueError(f"the data has no row near the state {observation!r}: use coarser features")
        return (np.arange(len(q)) == np.nanargmax(q)) * 1.0

    def __call__(self, observation: Any) -> Any:
        return self.actions.labels[int(self.probabilities(observation).argmax())]

    def __repr__(self) -> str:
        return f"<policy: greedy in {len(self.weights):,} features>"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ContinuousFit(Fit):
    """Here `policy` is always greedy in q. After LSTD, it improves once on the policy that was valued."""

    state_weights: Floats | None
    target: Any = field(repr=False)
    absent: float

    def q(self, state: Any) -> Floats:
        assert isinstance(self.policy, LinearPolicy)
        q = self.policy.q(state)
        return q if np.isnan(q).all() else np.where(np.isnan(q), self.absent, q)

    def v(self, state: Any) -> float:
        assert isinstance(self.policy, LinearPolicy)
        q = self.q(state)
        if self.method == "lspi" or np.isnan(q).all():
            return float(q.max())
        if self.state_weights is not None:
            return float((self.policy.features(state) @ self.state_weights)[0])
        chances = target_at(self.target, self.policy.observations.vector(state)[None], self.action_space)[0]
        return float(chances[chances > 0] @ q[chances > 0])
