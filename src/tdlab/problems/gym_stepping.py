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
from tdlab.problems.builtin.cart_pole import working_bounds
from tdlab.problems.gym_known import GAMMA, known_problem
from tdlab.problems.gym_spaces import from_gymnasium, leaves
from tdlab.problems.mdp import MDP
from tdlab.problems.placing import action_reader, mask_keeper, observer
from tdlab.problems.problem import Problem
from tdlab.problems.simulator import Simulator, blank
from tdlab.problems.spaces import Finite, Space

Environment = gymnasium.Env[Any, Any]


def gymnasium_problem(
    env: Environment, factory: Callable[[], Environment] | None, masked: bool
) -> MDP | Problem:
    """With a `factory` each run gets a new environment. Without one, the runs take turns on `env`."""
    known = known_problem(env)
    if not isinstance(known, str) and not masked:
        return known
    observations = from_gymnasium(env.observation_space, "state")
    is_cart_pole = any(kind.__name__ == "CartPoleEnv" for kind in type(env.unwrapped).__mro__)
    if is_cart_pole and env.observation_space is env.unwrapped.observation_space:
        observations = working_bounds(env.unwrapped, observations)
    actions = from_gymnasium(env.action_space, "action")
    if masked and not isinstance(env.action_space, spaces.Discrete):
        raise ValueError(f"action_mask=True needs a Discrete action space, not {env.action_space}")
    return Problem(
        env.spec.id if env.spec else type(env.unwrapped).__name__,
        observations,
        actions,
        GAMMA,
        functools.partial(SteppedSimulator, observations, actions, factory or env, masked),
        max_episode_steps=min((wrapper._max_episode_steps for wrapper in _time_limits(env)), default=None),
        stepped=True,
        shares_environment=factory is None,
        no_model=known if isinstance(known, str) else "its action masks come from stepping it",
        shows_masks=masked,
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

    def __init__(self, observations: Space, actions: Space, source: Any, masked: bool) -> None:
        super().__init__(observations, actions, masked)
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
    action = action_reader(run.actions, cell(run, "action"), env.action_space)
    terminal, cut = cell(run, "terminated").data, cell(run, "truncated").data
    env_step: Any = env.step
    seeds, isfinite = [seed], math.isfinite
    keep_mask = mask_keeper(cell(run, "allowed")) if run.is_masked else None

    def reset() -> float:
        try:
            answer = env.reset(seed=seeds.pop() if seeds else None)  # Seeded once, not in each episode.
        except Exception:
            with users_code():  # Entering it at every call would cost a microsecond.
                raise
        if not (isinstance(answer, tuple) and len(answer) == 2 and isinstance(answer[1], dict)):
            raise TypeError(f"the environment's reset must return (observation, info), not {answer!r}")
        observe(answer[0])
        if keep_mask:
            keep_mask(_mask_in(answer[1]), 'info["action_mask"]')
        return 0.0

    def step() -> float:
        try:
            answer = env_step(action())
        except Exception:
            with users_code():
                raise
        try:
            observation, reward, terminated, truncated, info = answer
        except (TypeError, ValueError):
            raise TypeError(
                "the environment's step must return (observation, reward, terminated, truncated, info)"
            ) from None
        observe(observation)
        if keep_mask and not terminated:
            keep_mask(_mask_in(info), 'info["action_mask"]')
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


def _mask_in(info: dict[str, Any]) -> Any:
    if "action_mask" not in info:
        raise ValueError(
            'action_mask=True needs info["action_mask"] from every reset and step, and one gave none'
        )
    return info["action_mask"]


def _observer(ours: Space, theirs: Any, place: np.ndarray) -> Callable[[Any], None]:
    store = observer(ours, place)
    if isinstance(ours, Finite) or isinstance(theirs, spaces.Box):
        return store
    discrete = [
        (d, range(int(low), int(high) + 1))
        for d, (low, high, is_discrete) in enumerate(leaves(theirs))
        if is_discrete
    ]

    def store_mixed(observation: Any) -> None:
        place[:] = ours.vector(observation)
        if not all(place[d].is_integer() and int(place[d]) in allowed for d, allowed in discrete):
            raise ValueError(
                f"the environment gave the observation {observation!r}, which is not in {theirs}"
            )

    return store_mixed
