"""TD prediction: one-step, n-step and with traces (Sutton & Barto, sections 6.1, 7.1, 9.3, 11.1 and 12.1 to 12.5)."""

from typing import Any

from tdlab import checks
from tdlab.agents.bootstrapping import WithSteps, WithTraces
from tdlab.agents.lambda_return import LambdaReturnRule
from tdlab.agents.prediction import Prediction
from tdlab.agents.rule import Rule
from tdlab.compiler.component import Mask
from tdlab.problems.simulator import blank
from tdlab.task import Task
from tdlab.values.function import ValueFunction


class TD(WithTraces, WithSteps, Prediction):
    """Estimates the state values of a policy from its own later estimates.

    V(S) ← V(S) + α [R + γ V(S′) − V(S)]

    Args:
        n: How many rewards the target holds before it bootstraps.
        lam: λ, for TD(λ).
        trace: "accumulating" (the default), "replacing", or "dutch" for true online TD(λ).
        offline: With `lam`, the offline λ-return algorithm, which learns when an episode ends, without traces.
        behaviour: Follow this policy instead, and weigh each update by π / b. With features this can diverge,
            unlike `TDC`.
    """

    name = "td"

    offline: bool = False

    def check(self) -> None:
        self.keep("offline", checks.flag("offline", self.offline))
        if self.offline and (self.lam is None or self.trace is not None or self.behaviour is not None):
            raise ValueError(
                "offline=True is the λ-return algorithm: give lam=, and neither trace= nor behaviour="
            )
        if self.trace == "clearing":
            raise ValueError(
                "trace='clearing' clears other actions, and state values have none: use 'replacing'"
            )
        if self.behaviour is not None and self.trace not in (None, "accumulating"):
            raise ValueError(f"trace={self.trace!r} is on-policy: with behaviour=, use trace='accumulating'")

    def keeps_traces(self) -> bool:
        return super().keeps_traces() and not self.offline

    def default_trace(self, function: ValueFunction) -> str:
        return "accumulating"

    def rule(self, task: Task) -> Rule:
        if self.offline:
            return LambdaReturnRule(self, task, self.lam or 0.0)
        return TDRule(self, task)


class TDRule(Rule):
    def __init__(self, agent: TD, task: Task) -> None:
        V = agent.state_values(task, remember=agent.n + 1)
        backup = agent.n_step if agent.lam is None else agent.traces
        self.backup = backup(task, V, off_policy=agent.behaviour is not None)
        self.V = self.backup.Q
        self.policy = agent.following(task)
        self.S, self.A = 0, blank(task.problem.actions)

    def begin(self, observation: Any, mask: Mask) -> Any:
        self.backup.restart()
        self.S, self.A = self.V.encode(observation), self.policy.act(observation, mask)
        return self.A

    def step(self, R: float, observation: Any, mask: Mask, terminated: bool, truncated: bool) -> Any:
        S_next = self.V.encode(observation)
        rest = 0.0 if terminated else self.V.value(S_next, 0)
        # V(S) ← V(S) + α ρ [R + γ V(S′) − V(S)]
        self.backup.step(self.S, 0, R, rest, terminated or truncated, self.policy.rho)
        if not (terminated or truncated):
            self.S, self.A = S_next, self.policy.act(observation, mask)
        return self.A
