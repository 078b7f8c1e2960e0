"""The last n steps of an episode, for n-step methods."""

import numpy as np

from tdlab.compiler.component import Component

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
