"""The Markov chains of many policies at once, in plain NumPy, so that judging them costs no compilation."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tdlab.planning.chains import mixture_matrix
from tdlab.planning.dynamics import EPS, Indices, Layout, Mask, Values, largest
from tdlab.problems.rows import entries_of

# Work is counted in edges followed. One takes as long as this many multiplications in a dense product:
PRODUCTS_PER_EDGE = 40
CELLS_PER_EDGE = 16  # Or this many cells of a matrix times a vector.
EDGES_PER_CALL = 3000  # And a step of any size takes as long as this many edges.
MANY_EDGES = 20_000  # Fewer do not repay importing SciPy.


class TooSlow(Exception):
    """The answer would take more than moments."""


@dataclass(frozen=True)
class Chains(ABC):
    """A node is a state that a run's policy can reach. What ends the episode has no edge."""

    run: Indices  # (nodes,), ascending.
    start: Values
    rewards: Values
    ending: Values  # The probability that the next step ends the episode.
    probabilities: Values

    @abstractmethod
    def keeping(self, nodes: Mask) -> "Chains":
        """Only these nodes, and the edges between them."""

    @abstractmethod
    def reaching(self, nodes: Mask) -> Mask:
        """`nodes` and all that lead to them."""

    @abstractmethod
    def _stepper(self) -> tuple[Callable[[Values], Values], float]:
        """Multiplication by P, and its cost."""

    @abstractmethod
    def _dense(self) -> Values:
        """P as (runs, nodes, nodes)."""

    @property
    def size(self) -> int:
        return len(self.run)

    def by_run(self, by_node: Any, runs: int) -> Values:
        return _sums(self.run, by_node, runs)

    def totals(self, rewards: Values, gamma: float, steps: int, budget: float) -> Values:
        """Σ γᵗ Pᵗ r over t < steps, for each node, step by step or by repeated squaring."""
        if not self.size:
            return rewards
        chains = replace(self, probabilities=gamma * self.probabilities)
        squaring = self._product_cost * min(math.log2(steps) + 1, 20)
        try:
            total, term, left = chains._by_steps(rewards, gamma, steps, self._patience(squaring, budget))
        except TooSlow:
            if squaring > budget:
                raise
            return chains._by_squaring(rewards, steps)
        return total + term * (left if gamma == 1 else (1 - gamma**left) / (1 - gamma))

    def rates(self, budget: float) -> Values:
        """The long-run reward per step from each node."""
        squaring = 20 * self._product_cost
        try:
            return self._by_steps(self.rewards, 1.0, 2**62, self._patience(squaring, budget))[1]
        except TooSlow:
            if squaring > budget:
                raise
        # Staying put half of the time changes no long-run share, and lets periodic chains settle.
        power = (self._dense() + np.eye(self._width)) / 2
        for _ in range(64):
            old, power = power, power @ power
            power /= power.sum(axis=2, keepdims=True)
            if (abs(power - old) <= 1e-9 * power + 1e-30).all():
                break
        return (power @ self._padded(self.rewards))[self.run, self._place, 0]

    def _by_squaring(self, rewards: Values, steps: int) -> Values:
        power, block = self._dense(), self._padded(rewards)
        total = np.zeros_like(block)
        while steps and power.any():
            if steps % 2:
                total = block + power @ total
            block, power = block + power @ block, power @ power
            power[power < 1e-50] = 0  # Numbers that underflow are slow to multiply.
            steps //= 2
        return (block if steps else total)[self.run, self._place, 0]

    def _by_steps(
        self, rewards: Values, gamma: float, steps: int, budget: float
    ) -> tuple[Values, Values, int]:
        """Add up terms until each is γ times the last. Returns their sum, the next one, and how many are left."""
        step, cost = self._stepper()
        total, term, nothing = np.zeros(self.size), rewards, 4 * EPS * largest(rewards)
        for done in range(1, int(budget / cost) + 1):
            total += term
            old, term = term, step(term)
            if done % 8 == 0 or done == steps:
                alive = abs(term) > nothing
                if done == steps or (abs(term - gamma * old) <= 1e-13 * abs(term))[alive].all():
                    return total, term * alive, steps - done
        raise TooSlow

    def _patience(self, squaring: float, budget: float) -> float:
        """How much to spend on steps before squaring."""
        return min(squaring / 4 if self._width <= 64 else squaring, budget)

    @cached_property
    def _place(self) -> Indices:
        """Each node's number within its run."""
        return np.arange(self.size) - self.run.searchsorted(self.run)

    @cached_property
    def _width(self) -> int:
        return int(self._place.max()) + 1

    @property
    def _product_cost(self) -> float:
        return int(self.run[-1] + 1) * self._width**2 * (1 + self._width / PRODUCTS_PER_EDGE)

    def _padded(self, by_node: Values) -> Values:
        columns = np.zeros((self.run[-1] + 1, self._width, 1))
        columns[self.run, self._place, 0] = by_node
        return columns


@dataclass(frozen=True)
class ListedChains(Chains):
    """Many runs, with a probability for each edge."""

    sources: Indices  # (edges,), ascending.
    targets: Indices

    @classmethod
    def of(cls, layout: Layout, tables: NDArray[Any]) -> Chains:
        """`tables` holds the probabilities (runs, states, actions)."""
        model, dynamics = layout.model, layout.dynamics
        runs, S, A = tables.shape
        node, action = np.nonzero(tables.reshape(-1, A))
        weight, pair = tables.reshape(-1, A)[node, action], node % S * A + action
        rows = pair if layout.pairs is None else layout.pairs.searchsorted(pair)
        pointers, entries = entries_of(dynamics.pointers, rows)
        sources, successors = node.repeat(np.diff(pointers)), dynamics.successors[entries]
        probabilities = dynamics.probabilities[entries] * weight.repeat(np.diff(pointers))
        ends = dynamics.terminal[successors]
        everything = cls(
            np.arange(runs).repeat(S),
            np.tile(model.start, runs),
            _sums(node, weight * dynamics.rewards[rows], runs * S),
            _sums(sources, probabilities * ends, runs * S),
            probabilities[~ends],
            sources[~ends],
            (sources // S * S + successors)[~ends],
        )
        return everything.keeping(_closure(everything.start > 0, everything.sources, everything.targets))

    def keeping(self, nodes: Mask) -> Chains:
        if nodes.all():
            return self
        place, edges = nodes.cumsum() - 1, nodes[self.sources] & nodes[self.targets]
        by_node = self.run[nodes], self.start[nodes], self.rewards[nodes], self.ending[nodes]
        return ListedChains(
            *by_node, self.probabilities[edges], place[self.sources[edges]], place[self.targets[edges]]
        )

    def reaching(self, nodes: Mask) -> Mask:
        return _closure(nodes, self.targets, self.sources)

    def totals(self, rewards: Values, gamma: float, steps: int, budget: float) -> Values:
        if not (self.sources[1:] > self.sources[:-1]).all():
            return super().totals(rewards, gamma, steps, budget)
        # No node has two edges, so each power of P is one jump.
        jump, chance = np.arange(self.size), np.zeros(self.size)
        jump[self.sources], chance[self.sources] = self.targets, gamma * self.probabilities
        total = np.zeros(self.size)
        while steps and chance.any():
            if steps % 2:
                total = rewards + chance * total[jump]
            rewards, chance, jump = rewards + chance * rewards[jump], chance * chance[jump], jump[jump]
            steps //= 2
        return rewards if steps else total

    def _stepper(self) -> tuple[Callable[[Values], Values], float]:
        sources, targets, size = self.sources, self.targets, self.size
        if len(sources) < MANY_EDGES:
            cost = len(sources) + EDGES_PER_CALL
            return lambda term: _sums(sources, self.probabilities * term[targets], size), cost
        from scipy import sparse

        pointers = sources.searchsorted(np.arange(size + 1))
        P = sparse.csr_array((self.probabilities, targets, pointers), shape=(size, size))
        return P.dot, len(sources) / 4 + EDGES_PER_CALL

    def _dense(self) -> Values:
        width, place = self._width, self._place
        cells = (self.run[self.sources] * width + place[self.sources]) * width + place[self.targets]
        return _sums(cells, self.probabilities, (self.run[-1] + 1) * width**2).reshape(-1, width, width)


class DenseChain(Chains):
    """One run, with its probabilities as a matrix."""

    @classmethod
    def of(cls, layout: Layout, tables: NDArray[Any]) -> Chains:
        dynamics, (table,) = layout.dynamics, tables
        weights = layout.by_row(table)
        P = mixture_matrix(dynamics, weights)
        start = np.pad(layout.model.start, (0, dynamics.size - len(table)))
        rewards = np.add.reduceat(weights * dynamics.rewards, dynamics.first[:-1])
        everything = cls(np.zeros(dynamics.size, int), start, rewards, P.dot(dynamics.terminal), P)
        return everything.keeping(_dense_closure(start > 0, P) & ~dynamics.terminal)

    def keeping(self, nodes: Mask) -> Chains:
        if nodes.all():
            return self
        by_node = self.run[nodes], self.start[nodes], self.rewards[nodes], self.ending[nodes]
        return DenseChain(*by_node, self.probabilities[np.ix_(nodes, nodes)])

    def reaching(self, nodes: Mask) -> Mask:
        return _dense_closure(nodes, self.probabilities.T)

    def _stepper(self) -> tuple[Callable[[Values], Values], float]:
        return self.probabilities.dot, self.size**2 / CELLS_PER_EDGE + EDGES_PER_CALL

    def _dense(self) -> Values:
        return self.probabilities[None]


def _dense_closure(nodes: Mask, P: Values) -> Mask:
    """`nodes` and all that they lead to."""
    found = frontier = nodes
    while frontier.any() and not found.all():
        frontier = P[frontier].any(axis=0) & ~found
        found = found | frontier
    return found


def _sums(places: Indices, terms: Any, size: int) -> Values:
    return np.bincount(places, terms, size).astype(float, copy=False)


def _closure(nodes: Mask, sources: Indices, targets: Indices) -> Mask:
    """`nodes` and all that they lead to."""
    if nodes.all():
        return nodes
    order = np.argsort(sources, kind="stable")
    pointers = np.concatenate([[0], np.bincount(sources, minlength=len(nodes)).cumsum()])
    found, frontier = nodes.copy(), np.flatnonzero(nodes)
    while frontier.size:
        reached = targets[order[entries_of(pointers, frontier)[1]]]
        frontier = np.unique(reached[~found[reached]])
        found[frontier] = True
    return found
