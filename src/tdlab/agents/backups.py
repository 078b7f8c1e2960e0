"""How a step reaches the weights: after one step, after n, or through eligibility traces.

Methods differ in `rest`, their estimate of what follows a step: V(S′) for TD, Q(S′, A′) for Sarsa, and so on.
Each hands it to one of these backups. State values are action values with the one action 0.
"""

from tdlab.agents.schedules import Rate
from tdlab.agents.window import Returns
from tdlab.compiler.component import Component
from tdlab.task import Task
from tdlab.values.function import ValueFunction
from tdlab.values.traces import Traced, traced


class OneStep(Component):
    """Q(S, A) ← Q(S, A) + α ρ [R + γ rest − Q(S, A)]"""

    def __init__(self, task: Task, Q: ValueFunction, alpha: Rate) -> None:
        self.Q, self.alpha, self.gamma = Q, alpha, task.gamma

    def restart(self) -> None:
        """Forget the steps so far: the next is the first that later updates reach back to."""

    def step(self, S: int, A: int, R: float, rest: float, ends: bool, rho: float) -> None:
        """Learn from one step. `rest` is 0 after termination, and `rho` is π(A | S) / b(A | S)."""
        self.Q.learn(S, A, R + self.gamma * rest, self.alpha.visit(S, A) * rho)


class NStep(OneStep):
    """The target is G = R₁ + γ R₂ + ... + γⁿ⁻¹ Rₙ + γⁿ rest (sections 7.1 to 7.3, 9.4 and 10.2)."""

    def __init__(self, task: Task, Q: ValueFunction, alpha: Rate, n: int, off_policy: bool) -> None:
        super().__init__(task, Q, alpha)
        self.n, self.window = n, Returns(n, task.gamma, off_policy)

    def restart(self) -> None:
        self.window.start_at(0)

    def step(self, S: int, A: int, R: float, rest: float, ends: bool, rho: float) -> None:
        if self.n == 1:
            self.Q.learn(S, A, R + self.gamma * rest, self.alpha.visit(S, A) * rho)
            return
        window = self.window
        window.add_step(S, A, R, rho)
        # τ is the time whose estimate is updated. When the episode ends, all that wait are.
        first = window.t - self.n
        for tau in range(first if first > 0 else 0, window.t if ends else first + 1):
            G, rho = window.since(tau, rest)
            S, A = window.S[window.at(tau)], window.A[window.at(tau)]
            self.Q.learn(S, A, G, self.alpha.visit(S, A) * rho)


class Traces(OneStep):
    """TD(λ) and Sarsa(λ) (sections 12.2, 12.7 and 12.9)."""

    Q: Traced

    def __init__(
        self, task: Task, Q: ValueFunction, alpha: Rate, lam: float, kind: str, off_policy: bool
    ) -> None:
        super().__init__(task, traced(task, Q, 1.0 if off_policy and lam else task.gamma * lam), alpha)
        self.lam = lam
        self.accumulates = kind == "accumulating"
        self.clears_others = kind == "clearing"

    def restart(self) -> None:
        self.Q.clear()

    def step(self, S: int, A: int, R: float, rest: float, ends: bool, rho: float) -> None:
        Q = self.Q
        if self.accumulates:
            Q.accumulate(S, A, 1.0)  # z ← z + ∇Q(S, A)
        else:
            Q.replace(S, A, self.clears_others)  # zᵢ ← 1 for each active feature
        if rho != 1:
            Q.decay(rho)  # z ← ρ z
        Q.learn(S, A, R + self.gamma * rest, self.alpha.visit(S, A))  # w ← w + α δ z
        Q.decay(0.0 if ends else self.gamma * self.lam)  # z ← γ λ z


class TrueOnline(Traces):
    """True online TD(λ) and Sarsa(λ), with the dutch trace (sections 12.5 and 12.7). x is ∇Q(S, A)."""

    def __init__(self, task: Task, Q: ValueFunction, alpha: Rate, lam: float) -> None:
        super().__init__(task, Q, alpha, lam, "dutch", off_policy=False)
        self.q_old = 0.0

    def restart(self) -> None:
        self.Q.clear()
        self.q_old = 0.0

    def step(self, S: int, A: int, R: float, rest: float, ends: bool, rho: float) -> None:
        Q, alpha = self.Q, self.alpha.visit(S, A)
        q = Q.value(S, A)
        delta = R + self.gamma * rest - q
        # z ← γλz + (1 − αγλ zᵀx) x, with the decay below
        Q.accumulate(S, A, 1 - alpha * Q.step_scale * Q.dot(S, A))
        Q.move(alpha * (delta + q - self.q_old))  # w ← w + α (δ + Q − Q_old) z
        Q.move_at(S, A, -alpha * (q - self.q_old))  # w ← w − α (Q − Q_old) x
        Q.report(S, A, q, R + self.gamma * rest, alpha)
        self.q_old = rest
        Q.decay(0.0 if ends else self.gamma * self.lam)
