"""The last n steps of an episode, for n-step methods."""

import numpy as np

from tdlab.compiler.component import Component

MAX_N = 1_000_000


class Window(Component):
    """S, A and R by time, in rings: time t is at index `t & wrap`."""

    def __init__(self, n: int) -> None:
        size = 2 ** n.bit_length()  # At least n + 1, and a power of two, since a division is slow.
        self.wrap = size - 1
        self.states = np.zeros(size, np.int64)
        self.actions = np.zeros(size, np.int64)
        self.rewards = np.zeros(size)

    def store(self, t: int, R: float, S: int, A: int) -> None:
        """Rₜ, Sₜ and Aₜ."""
        self.rewards[t & self.wrap], self.states[t & self.wrap], self.actions[t & self.wrap] = R, S, A

    def S(self, t: int) -> int:
        return self.states[t & self.wrap]

    def A(self, t: int) -> int:
        return self.actions[t & self.wrap]

    def discounted_return(self, tau: int, t: int, gamma: float, rest: float) -> float:
        """R(τ+1) + γ R(τ+2) + ... + γ^(t−τ−1) R(t) + γ^(t−τ) rest"""
        G = rest
        while t > tau:
            G = self.rewards[t & self.wrap] + gamma * G
            t -= 1
        return G
