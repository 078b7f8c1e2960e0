"""The last n steps of an episode, for n-step methods."""

import numpy as np

from tdlab.compiler.component import Component, fixed

MAX_N = 1_000_000


class Window(Component):
    """Sₜ, Aₜ and the reward Rₜ₊₁ that followed, in rings: time t is at index `at(t)`."""

    def __init__(self, n: int) -> None:
        self.size = 2 ** n.bit_length()  # At least n + 1, and a power of two, since a division is slow.
        self.S = np.zeros(self.size, np.int64)
        self.A = np.zeros(self.size, np.int64)
        self.R = np.zeros(self.size)
        self.t = 0  # The steps of this episode so far.

    def at(self, t: int) -> int:
        return t & (self.size - 1)

    def add(self, S: int, A: int, R: float) -> None:
        i = self.at(self.t)
        self.S[i], self.A[i], self.R[i] = S, A, R
        self.t += 1


class Returns(Window):
    """The return from any time in the window up to now, and its product of importance ratios.

    Summing n rewards for each would be slow, and a sliding sum gathers rounding errors. So each time before
    `settled` holds its sum up to there in R, the later rewards have one running sum, and only every n-th return
    goes through the window.
    """

    def __init__(self, n: int, gamma: float, off_policy: bool) -> None:
        super().__init__(n)
        self.gamma, self.off_policy = gamma, fixed(off_policy)
        self.discounts, self.ratios = np.ones(self.size), np.ones(self.size if off_policy else 1)
        self.start_at(0)

    def start_at(self, t: int) -> None:
        self.t = self.settled = t
        self.later_sum, self.later_discount, self.later_ratio = 0.0, 1.0, 1.0

    def add_step(self, S: int, A: int, R: float, rho: float) -> None:
        if self.off_policy:
            self.ratios[self.at(self.t)] = rho
            self.later_ratio *= rho
        self.later_sum += self.later_discount * R
        self.later_discount *= self.gamma
        self.add(S, A, R)

    def since(self, tau: int, rest: float) -> tuple[float, float]:
        """G and ρ from time `tau`, with `rest` for what is still to come. Ask in the order of time."""
        if tau >= self.settled:
            self.settle(tau)
        i = self.at(tau)
        G = self.R[i] + self.discounts[i] * (self.later_sum + self.later_discount * rest)
        return G, self.ratios[i] * self.later_ratio if self.off_policy else 1.0

    def settle(self, tau: int) -> None:
        G, discount, rho, t = 0.0, 1.0, 1.0, self.t
        while t > tau:
            t -= 1
            i = self.at(t)
            G, discount = self.R[i] + self.gamma * G, self.gamma * discount
            self.R[i], self.discounts[i] = G, discount
            if self.off_policy:
                rho *= self.ratios[i]
                self.ratios[i] = rho
        self.start_at(self.t)
