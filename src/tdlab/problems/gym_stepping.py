"""Any Gymnasium environment as a problem: compiled where it is known, and otherwise really stepped."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from tdlab.compiler.batch import cell
from tdlab.compiler.foreign import PythonCall, users_code
from tdlab.compiler.members import all_finite
from tdlab.problems.gym_known import GAMMA, known_problem
from tdlab.problems.gym_spaces import from_gymnasium, leaves
from tdlab.problems.mdp import MDP
from tdlab.problems.problem import Problem
from tdlab.problems.simulator import Simulator, blank
from tdlab.problems.spaces import Continuous, Finite, Space, as_label

Environment = gymnasium.Env[Any, Any]
# Gymnasium leaves the velocities unbounded. Episodes end at the other two bounds.
CART_POLE_STATES = Continuous(
    -np.array([2.4, 3.0, 0.21, 3.5]),
    np.array([2.4, 3.0, 0.21, 3.5]),
    ("position", "velocity", "angle", "angular velocity"),
)


def gymnasium_problem(env: Environment, factory: Callable[[], Environment] | None = None) -> MDP | Problem:
    """With a `factory` each run gets a new environment. Without one, the runs take turns on `env`."""
    known = known_problem(env)
    if not isinstance(known, str):
        return known
    observations = from_gymnasium(env.observation_space, "state")
    is_cart_pole = any(kind.__name__ == "CartPoleEnv" for kind in type(env.unwrapped).__mro__)
    if is_cart_pole and env.observation_space is env.unwrapped.observation_space:
        observations = CART_POLE_STATES
    actions = from_gymnasium(env.action_space, "action")
    return Problem(
        env.spec.id if env.spec else type(env.unwrapped).__name__,
        observations,
        actions,
        GAMMA,
        functools.partial(SteppedSimulator, observations, actions, factory or env),
        max_episode_steps=min((wrapper._max_episode_steps for wrapper in _time_limits(env)), default=None),
        stepped=True,
        shares_environment=factory is None,
        no_model=known,
    )


def _time_limits(env: Any) -> Iterator[Any]:
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, gymnasium.wrappers.TimeLimit):
            yield env
        env = env.env


@contextlib.contextmanager
def _limits_lifted(env: Environment) -> Iterator[None]:
    """The loop keeps the time limit itself, so that `max_episode_steps=` can raise it as well as lower it."""
    limits = {wrapper: wrapper._max_episode_steps for wrapper in _time_limits(env)}
    try:
        for wrapper in limits:
            wrapper._max_episode_steps = math.inf
        yield
    finally:
        for wrapper, limit in limits.items():
            wrapper._max_episode_steps = limit


class SteppedSimulator(Simulator):
    """Compiled code calls the Python functions that `connected` makes, which write into this run's record."""

    def __init__(self, observations: Space, actions: Space, source: Any) -> None:
        super().__init__(observations, actions)
        self.observations, self.actions, self.source = observations, actions, source
        self.action = blank(actions)
        self.terminated = self.truncated = False
        self.call_reset, self.call_step, self.call_refuse = PythonCall(), PythonCall(), PythonCall()

    def reset(self) -> None:
        self.call_reset()
        self.check(0.0)

    def step(self, action: Any) -> tuple[float, bool, bool]:
        self.action = action
        self.terminated = self.truncated = False
        reward = self.call_step()
        self.check(reward)
        return reward, self.terminated, self.truncated

    def check(self, reward: float) -> None:
        if abs(reward) > self.largest_reward:
            self.largest_reward = abs(reward)
        if not all_finite(self.observation):
            self.call_refuse()

    @contextlib.contextmanager
    def connected(self, seed: int) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            env = self.source
            if not isinstance(env, gymnasium.Env):
                with users_code():
                    env = stack.enter_context(env())
            stack.enter_context(_limits_lifted(env))
            self.call_reset, self.call_step, self.call_refuse = _callbacks(self, env, seed)
            try:
                yield
            finally:
                self.call_reset = self.call_step = self.call_refuse = PythonCall()


def _callbacks(run: Any, env: Environment, seed: int) -> tuple[Any, ...]:
    observe = _observer(run.observations, env.observation_space, cell(run, "observation"))
    action = _action_reader(run.actions, env.action_space, cell(run, "action"))
    terminal, cut = cell(run, "terminated").data, cell(run, "truncated").data
    env_step: Any = env.step
    seeds, isfinite = [seed], math.isfinite

    def reset() -> float:
        with users_code():
            answer = env.reset(seed=seeds.pop() if seeds else None)  # Seeded once, not in each episode.
        if not (isinstance(answer, tuple) and len(answer) == 2 and isinstance(answer[1], dict)):
            raise TypeError(f"the environment's reset must return (observation, info), not {answer!r}")
        if isinstance(run.observations, Continuous):
            run.observations.vector(answer[0])
        observe(answer[0])
        return 0.0

    def step() -> float:
        try:
            answer = env_step(action())
        except Exception:
            with users_code():
                raise
        if len(answer) != 5:
            raise TypeError(
                "the environment's step must return (observation, reward, terminated, truncated, info)"
            )
        observation, reward, terminated, truncated, _ = answer
        observe(observation)
        if terminated or truncated:
            terminal[0], cut[0] = bool(terminated), bool(truncated)
        try:
            if isfinite(reward):
                return reward
        except TypeError:
            pass
        raise ValueError(f"the environment gave the reward {reward!r}, which is not a finite number")

    def refuse() -> float:
        raise ValueError(f"the environment gave the observation {run.observation}, which is not finite")

    return reset, step, refuse


def _observer(ours: Space, theirs: Any, place: np.ndarray) -> Callable[[Any], None]:
    """A function that checks an observation and stores it, as quickly as its space allows."""
    if isinstance(ours, Finite):
        slot, index = place.data, functools.lru_cache(2**18)(ours.index)
        is_hashable = isinstance(theirs, spaces.Discrete | spaces.Tuple)

        def store_index(observation: Any) -> None:
            try:
                slot[0] = index(observation if is_hashable else as_label(observation))
            except TypeError:
                slot[0] = index(as_label(observation))

        return store_index

    if isinstance(theirs, spaces.Box):
        shaped = place.reshape(theirs.shape)
        return functools.partial(shaped.__setitem__, ...)
    discrete = [
        (d, range(int(low), int(high) + 1))
        for d, (low, high, is_discrete) in enumerate(leaves(theirs))
        if is_discrete
    ]

    def store_vector(observation: Any) -> None:
        place[:] = ours.vector(observation)
        if not all(place[d].is_integer() and int(place[d]) in allowed for d, allowed in discrete):
            raise ValueError(
                f"the environment gave the observation {observation!r}, which is not in {theirs}"
            )

    return store_vector


def _action_reader(ours: Space, theirs: Any, place: np.ndarray) -> Callable[[], Any]:
    if isinstance(ours, Continuous):
        shaped = place.reshape(theirs.shape)
        return lambda: np.minimum(np.maximum(shaped.astype(theirs.dtype), theirs.low), theirs.high)
    slot, labels = place.data, ours.labels
    if not isinstance(theirs, spaces.Discrete):
        return lambda: np.array(labels[slot[0]], theirs.dtype)
    return functools.partial(slot.__getitem__, 0) if theirs.start == 0 else lambda: labels[slot[0]]
