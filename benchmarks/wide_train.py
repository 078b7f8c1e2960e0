"""Training, beside what a user would write by hand."""

import random

import gymnasium
import numba
import numba_learners
import numpy as np
import own_code
from wide_cases import Case, M, call, random_model

import tdlab
from tdlab import TD, QLearning, Sarsa


@numba.njit
def q_learning(successors, rewards, ends, steps, runs):
    """Successors, (S, A, outcomes), are equally likely. It keeps no curves, and takes the first of tied actions."""
    S, A, outcomes = successors.shape
    tables = np.zeros((runs, S, A))
    for Q in tables:
        s = 0
        for _ in range(steps):
            a = int(np.random.random() * A) if np.random.random() < 0.1 else Q[s].argmax()
            after = successors[s, a, int(np.random.random() * outcomes)]
            Q[s, a] += 0.1 * (rewards[s, a] + (0.0 if ends else 0.9 * Q[after].max()) - Q[s, a])
            s = int(np.random.random() * S) if ends else after
    return tables


class PythonLearner:
    """Q-learning in lists, with random ties as tdlab has them. It checks nothing."""

    def __init__(self, states, actions):
        self.Q = [[0.0] * actions for _ in range(states)]

    def act(self, s):
        self.q = q = self.Q[s]
        best = max(q)
        if random.random() < 0.1:
            self.a = random.randrange(len(q))
        elif q.count(best) == 1:
            self.a = q.index(best)
        else:
            self.a = random.choice([a for a, value in enumerate(q) if value == best])
        return self.a

    def observe(self, reward, after, terminated=False):
        self.q[self.a] += 0.1 * (reward + (0.0 if terminated else 0.9 * max(self.Q[after])) - self.q[self.a])


def training(problem, agent, runs=4):
    return call(lambda steps: tdlab.train(problem, agent, steps=steps // runs, runs=runs, workers=1))


def beside_numba(name, steps, S, A, outcomes=2, ends=False, runs=4):
    def model():
        return random_model(S, A, outcomes, ends)

    return Case(
        f"train, {{}} steps: {name}",
        steps,
        lambda size: training(model()[0], QLearning(), min(runs, size))(size),
        "a Numba loop",
        call(q_learning, lambda size: (*model()[1:], ends, max(size // runs, 1), runs)),
    )


def beside_agent(steps, problem, agent, plain, name=None):
    name = f"train, {{}} steps: {name or agent} on {problem}"
    return Case(name, steps, training(problem, agent), str(plain), training(problem, plain))


def beside_loop(steps, agent, loop, runs=4):
    return Case(
        f"train, {{}} steps: {agent} on cliff",
        steps,
        training("cliff", agent, runs),
        "a Numba loop",
        call(lambda size: [loop(*numba_learners.cliff(), size // runs) for _ in range(runs)]),
    )


def beside_python(actions):
    def drive(learner, states):
        state = 0
        for after in states:
            learner.act(state)
            learner.observe(-1.0, state := after)

    def side(make):
        def prepare(count):
            states = np.random.default_rng(0).integers(48, size=count).tolist()
            return lambda: drive(make(), states)

        return prepare

    ours = side(lambda: tdlab.Learner(QLearning(), 48, actions, gamma=0.9))
    theirs = side(lambda: PythonLearner(48, actions))
    return Case(f"`Learner`, {{}} steps: {actions} actions", 100_000, ours, "lists in Python", theirs)


def stepping(name):
    def run(env, steps):
        env.reset(seed=0)
        for _ in range(steps):
            env.step(0)

    return call(run, lambda steps: (gymnasium.make(name), steps))


def short_calls(count):
    for seed in range(count):
        tdlab.train("cliff", QLearning(), steps=10_000, seed=seed)


def short_loops(count):
    successors, rewards = numba_learners.cliff()
    for _ in range(count):
        q_learning(successors[..., None], rewards, False, 10_000, 1)


CAR = "mountain-car"
CLIFF = training("cliff", QLearning())
# fmt: off
CASES = [
    beside_numba("2 actions", 10 * M, 1000, 2),
    beside_numba("2 actions, one run", 10 * M, 1000, 2, runs=1),
    beside_numba("2 actions, 10,000 runs", 20 * M, 100, 2, runs=10_000),
    beside_numba("200 actions", M, 100, 200),
    beside_numba("10⁶ states", 4 * M, M, 2),
    beside_numba("1,000 successors", 4 * M, 1000, 2, 1000),
    beside_numba("one-step episodes", 10 * M, 1000, 2, ends=True),
    Case("train: {} calls of 10,000 steps", 100, call(short_calls), "a Numba loop", call(short_loops)),
    beside_agent(4 * M, "cliff", Sarsa(n=64), Sarsa()),
    beside_agent(4 * M, "cliff", Sarsa(lam=0.9), Sarsa()),
    beside_agent(4 * M, "cliff", tdlab.MonteCarloControl(), Sarsa()),
    beside_loop(M, tdlab.DynaQ(), numba_learners.dyna_q),
    beside_loop(4 * M, tdlab.ActorCritic(), numba_learners.actor_critic),
    beside_loop(4 * M, tdlab.Reinforce(), numba_learners.reinforce),
    beside_loop(4 * M, tdlab.UCB(), numba_learners.ucb),
    beside_loop(4 * M, tdlab.GradientBandit(), numba_learners.gradient_bandit),
    beside_loop(M, TD(lam=0.9, offline=True), numba_learners.lambda_return),
    beside_agent(4 * M, "testbed", tdlab.UCB(), tdlab.Bandit()),
    beside_agent(4 * M, "testbed", tdlab.GradientBandit(), tdlab.Bandit()),
    beside_agent(M, CAR, Sarsa(features=tdlab.Fourier(3)), Sarsa()),
    beside_agent(100_000, CAR, tdlab.DQN(), Sarsa()),
    Case("train, {} steps: six-dimensional tiles on Acrobot-v1", M, training("Acrobot-v1", Sarsa()),
         "two-dimensional, on mountain-car", training(CAR, Sarsa())),
    Case("train, {} steps: own simulator", 10 * M, training(own_code.Cliff, QLearning()), "the built-in", CLIFF),
    beside_python(4),
    beside_python(200),
    Case("`tdlab/cliff`, {} steps", 100_000, stepping("tdlab/cliff"), "`CliffWalking-v1`", stepping("CliffWalking-v1")),
    Case("simulate, {} steps", 10 * M, call(lambda n: tdlab.simulate("cliff", steps=n)), "Q-learning", CLIFF),
    Case("watch, {} episodes", 5000, call(lambda n: tdlab.watch("cliff", Sarsa(), episodes=n, out="page.html")),
         "its training", call(lambda n: tdlab.train("cliff", Sarsa(), episodes=n))),
]
# fmt: on
