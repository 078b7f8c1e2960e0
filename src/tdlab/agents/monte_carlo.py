"""Monte Carlo prediction (Sutton & Barto, sections 5.1, 5.2, 5.5, 5.6 and 9.3)."""

from typing import Any

from tdlab import checks
from tdlab.agents.agent import Agent
from tdlab.agents.episode import Episode, averaging_step, checked_first_visit, require_episodes, require_table
from tdlab.agents.exploration import Given
from tdlab.agents.prediction import Prediction
from tdlab.agents.rule import Rule
from tdlab.compiler.component import Mask, filled, fixed, per_step
from tdlab.problems.problem import Problem
from tdlab.problems.simulator import blank
from tdlab.task import Task
from tdlab.values.function import WHOLE_EPISODE, ValueFunction
from tdlab.values.table import TableFunction


class MonteCarlo(Prediction):
    """Estimates a policy's values by the returns of whole episodes.

    V(S) ← V(S) + α [G − V(S)]

    Without `alpha`, a table holds the average of the returns, and features get a step that falls with the
    episodes. An episode that a time limit cuts is completed by the current estimate.

    Args:
        first_visit: Count only an episode's first visit to a state. By default true for a table; with features,
            which is gradient Monte Carlo, every visit counts.
        estimate: "v" for state values, or "q" for action values.
        importance: With `behaviour`, "ordinary" averages ρG, which is unbiased, and "weighted" averages G with
            the weights ρ, which varies far less. The latter is the default for a table without `alpha`.
    """

    name = "monte-carlo"

    first_visit: bool | None = None
    estimate: str = "v"
    importance: str | None = None

    def check(self) -> None:
        self.keep("first_visit", checked_first_visit(self.first_visit))
        checks.one_of("estimate", self.estimate, ["v", "q"])
        if self.importance is not None:
            checks.one_of("importance", self.importance, ["ordinary", "weighted"])
            if self.behaviour is None:
                raise ValueError(
                    f"importance={self.importance!r} corrects for another policy: give behaviour="
                )
        if self.importance == "weighted" and self.alpha is not None:
            raise ValueError(
                f"importance='weighted' is an average, with no step size: leave out alpha={self.alpha}"
            )

    def adapt(self, problem: Problem) -> Problem:
        require_episodes(self, problem, self.first_visit)
        if self.importance == "weighted":
            require_table(self, problem, "importance='weighted' sums each state's weights", "use 'ordinary'")
        return Agent.adapt(self, problem) if self.estimate == "q" else problem

    def rule(self, task: Task) -> Rule:
        if self.estimate == "q":
            return ActionValueRule(self, task, self.action_values(task, WHOLE_EPISODE))
        return MonteCarloRule(self, task, self.state_values(task, WHOLE_EPISODE))


class MonteCarloRule(Rule):
    """State values: `function` has one output, so every action is filed as 0."""

    def __init__(self, agent: MonteCarlo, task: Task, function: ValueFunction) -> None:
        self.action = blank(task.problem.actions)
        self.function, self.gamma = function, task.gamma
        setattr(self, agent.estimate.upper(), function)  # As V or Q, which is where results look for it.
        self.alpha = averaging_step(agent, task, function, power=1.0, share=0.2)
        self.policy = agent.following(task)
        self.episode = Episode(task, function, agent.first_visit)
        self.is_off_policy = fixed(agent.behaviour is not None)
        self.rho = per_step()
        averages = agent.behaviour is not None and agent.alpha is None and isinstance(function, TableFunction)
        self.is_weighted = averages and agent.importance != "ordinary"
        self.C = fixed(
            filled((len(task.problem.observations) if self.is_weighted else 1, function.outputs), 0)
        )

    def begin(self, observation: Any, mask: Mask) -> Any:
        self.episode.clear()
        self.act(observation, mask)
        return self.action

    def step(self, R: float, observation: Any, mask: Mask, terminated: bool, truncated: bool) -> Any:
        self.episode.add_reward(R)
        if terminated or truncated:
            self.update(0.0 if terminated else self.value(observation, mask))
        else:
            self.act(observation, mask)
        return self.action

    def act(self, observation: Any, mask: Mask) -> None:
        self.action = self.policy.act(observation, mask)
        self.episode.add_choice(self.function.encode(observation), self.output())
        if self.is_off_policy:
            self.rho[self.episode.T] = self.policy.rho

    def update(self, rest: float) -> None:
        episode = self.episode
        episode.sum_returns(self.gamma, rest)
        if self.is_off_policy:
            self.multiply_ratios()
        for t in range(episode.T):
            S, A, G = episode.S[t], episode.A[t], episode.G[t]
            if episode.visit(S, A):
                W = self.weight(t) if self.is_off_policy else 1.0
                if not self.is_weighted:
                    self.function.learn(S, A, W * G, self.alpha.visit(S, A))
                elif W > 0:
                    self.C[S, A] += W
                    self.function.learn(S, A, G, W / self.C[S, A])

    def multiply_ratios(self) -> None:
        """Turn rho[t], the ratio of one action, into the product of those from t on."""
        self.rho[self.episode.T] = 1.0
        for t in range(self.episode.T - 1, -1, -1):
            self.rho[t] *= self.rho[t + 1]

    def output(self) -> int:
        return 0

    def weight(self, t: int) -> float:
        return self.rho[t]

    def value(self, observation: Any, mask: Mask) -> float:
        return self.function.value(self.function.encode(observation), 0)


class ActionValueRule(MonteCarloRule):
    def __init__(self, agent: MonteCarlo, task: Task, function: ValueFunction) -> None:
        super().__init__(agent, task, function)
        self.target = Given(task, self.policy.target)

    def output(self) -> int:
        return self.action

    def weight(self, t: int) -> float:
        return self.rho[t + 1]  # q(S, A) takes A as given, however it was chosen.

    def value(self, observation: Any, mask: Mask) -> float:
        S = self.function.encode(observation)
        return self.target.expected(observation, S, self.function.values(S), mask)
