"""The actor-critic: one-step, with traces, and continuing (Sutton & Barto, sections 13.5 and 13.6)."""

from typing import Any

from tdlab import checks
from tdlab.agents.policy_gradient import Normalizer, PolicyGradient, ascend, decayed
from tdlab.agents.rule import Rule
from tdlab.agents.schedules import refuse_visit_count
from tdlab.compiler.component import Floats, Mask, fixed
from tdlab.compiler.formulas import times
from tdlab.problems.problem import Problem
from tdlab.problems.simulator import blank
from tdlab.task import Task
from tdlab.values.function import ValueFunction
from tdlab.values.traces import traced


class ActorCritic(PolicyGradient):
    """The critic learns state values by TD(λ), and its error δ tells the actor how good each action was.

    δ = R − R̄ + γ v(S′) − v(S),   w ← w + α^w δ z^w,   θ ← θ + α^θ δ z^θ

    Args:
        lam: The decay λ of both traces. With 0 this is the one-step actor-critic.
        average_reward: Seek the best reward per step, with γ = 1 and an estimate R̄ of it, in place of the
            best discounted return. By default, on a continuing problem whose γ is 1.
        beta: The step size of R̄.
    """

    name = "actor-critic"

    lam: float = 0.8
    average_reward: bool | None = None
    beta: float = 0.001

    def check(self) -> None:
        self.keep("lam", checks.number("lam", self.lam, 0, 1))
        self.keep("beta", checks.number("beta", self.beta, 0, 1))
        if self.lam:
            for name in ("alpha", "value_alpha"):
                refuse_visit_count(name, getattr(self, name), "give lam=0")
        if self.average_reward is not None:
            self.keep("average_reward", checks.flag("average_reward", self.average_reward))

    def seeks_average(self, problem: Problem) -> bool:
        if self.average_reward is None:
            return problem.continuing and problem.gamma == 1
        return self.average_reward

    def discounts(self, problem: Problem) -> bool:
        return not self.seeks_average(problem)

    def adapt(self, problem: Problem) -> Problem:
        if self.seeks_average(problem):
            if problem.model is not None and not problem.continuing:
                raise ValueError(
                    f"average_reward=True needs a continuing problem, and {problem.name}'s episodes end"
                )
        elif "beta" in self.changed_settings():
            raise ValueError(
                f"beta={self.beta} is the step size of the average reward: add average_reward=True"
            )
        elif problem.continuing and problem.gamma == 1:
            raise ValueError(f"{problem.name} never ends: give gamma= below 1, or use average_reward=True")
        elif self.discount and problem.time_limit is None:
            raise ValueError(f"discount=True would stop all learning on {problem.name}, which never ends")
        return super().adapt(problem)

    def rule(self, task: Task) -> Rule:
        return ActorCriticRule(self, task)


class ActorCriticRule(Rule):
    def __init__(self, agent: ActorCritic, task: Task) -> None:
        is_average = agent.seeks_average(task.problem)
        self.gamma, self.beta = (1.0, agent.beta) if is_average else (task.gamma, 0.0)
        self.lam, self.discount = agent.lam, self.gamma if agent.discount else 1.0
        encoder = agent.representation(task.problem).encoder(task)
        self.pi = agent.distribution(task)
        h, V = encoder.value_function(task, self.pi.outputs), encoder.value_function(task, 1, agent.initial)
        self.h, self.V = traced(task, h, self.gamma * self.lam), traced(task, V, self.gamma * self.lam)
        # A trace adds up the gradients of about 1 / (1 − λ) steps, so the steps must be smaller.
        share = min(max(3 * (1 - self.lam), 0.03), 1)
        self.alpha_theta, self.alpha_w = agent.step_sizes(task, V, policy=share, values=share)
        self.normalizer = Normalizer(agent.normalize)
        self.S, self.A = 0, blank(task.problem.actions)
        self.gamma_t = 1.0  # The book's I.
        self.average_reward, self.is_average = 0.0, fixed(is_average)

    def begin(self, observation: Any, mask: Mask) -> Any:
        self.V.clear()
        self.h.clear()
        self.gamma_t = 1.0
        return self.act(self.V.encode(observation), mask)

    def act(self, S: int, mask: Mask) -> Any:
        self.pi.at(self.h.values(S) if self.lam else self.h.function.values(S), mask)
        self.S, self.A = S, self.pi.sample()
        return self.pi.bounded(self.A)

    def step(self, R: float, observation: Any, mask: Mask, terminated: bool, truncated: bool) -> Any:
        if terminated and self.is_average:
            raise ValueError(
                "an episode terminated, and average_reward=True is for endless ones: leave it out"
            )
        S_next = self.V.encode(observation)
        if self.lam:
            self.learn_with_traces(self.target(self.V, R, S_next, terminated))
        else:  # The traces stay empty, and going round them is twice as fast.
            self.learn_one_step(self.target(self.V.function, R, S_next, terminated))
        self.gamma_t = decayed(self.gamma_t, self.discount)  # I ← γ I
        return self.pi.bounded(self.A) if terminated or truncated else self.act(S_next, mask)

    def target(self, V: ValueFunction, R: float, S_next: int, terminated: bool) -> float:
        return R - self.average_reward + (0.0 if terminated else self.gamma * V.value(S_next, 0))

    def learn_one_step(self, target: float) -> None:
        V, h, S = self.V.function, self.h.function, self.S
        delta = target - V.value(S, 0)
        self.average_reward += self.beta * delta
        V.learn(S, 0, target, self.alpha_w.visit(S, 0))  # w ← w + α δ ∇v(S)
        step = self.alpha_theta.visit(S, 0) * self.gamma_t * self.normalizer.scaled(delta)
        ascend(h, S, self.pi.score(self.A), step)  # θ ← θ + α I δ ∇ln π(A | S)

    def learn_with_traces(self, target: float) -> None:
        V, h, S = self.V, self.h, self.S
        old, alpha_w = V.value(S, 0), self.alpha_w.visit(S, 0)
        delta = target - old
        self.average_reward += self.beta * delta
        score = self.pi.score(self.A)
        times(score, score, self.gamma_t)  # score ← I score
        V.decay(self.gamma * self.lam)
        V.accumulate(S, 0, 1.0)  # z ← γλ z + ∇v(S)
        h.decay(self.gamma * self.lam)
        h.accumulate_all(S, score)  # z ← γλ z + I ∇ln π(A | S)
        V.move(alpha_w * delta)  # w ← w + α δ z
        h.move(self.alpha_theta.visit(S, 0) * self.normalizer.scaled(delta))  # θ ← θ + α δ z
        V.report(S, 0, old, target, alpha_w)

    def weights(self) -> dict[str, Floats]:
        return {"policy": self.h.w, "V": self.V.w}
