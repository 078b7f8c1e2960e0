"""Turn whatever a user calls a problem into a `Problem`."""

import dataclasses
import functools
import importlib
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tdlab import checks
from tdlab.compiler.foreign import users_code
from tdlab.problems.builtin import makers
from tdlab.problems.mdp import MDP
from tdlab.problems.problem import Problem

MODEL_SUFFIXES = (".csv", ".tsv")


def resolve(problem: Any, gamma: float | None = None, max_episode_steps: int | None = None) -> Problem:
    changes: dict[str, Any] = {} if isinstance(problem, Problem) else {"source": problem}
    if gamma is not None:
        changes["gamma"] = checks.number("gamma", gamma, 0, 1)
    if max_episode_steps is not None:
        changes["max_episode_steps"] = checks.whole("max_episode_steps", max_episode_steps)
    return dataclasses.replace(_find(problem), **changes)


def problem(name: str, **settings: Any) -> Problem:
    """A built-in problem or a Gymnasium id with settings: `problem("gambler", heads=0.25)`."""
    if name in makers():
        for setting in settings:
            checks.one_of(f"{name} setting", setting, inspect.signature(makers()[name]).parameters)
        found = dataclasses.replace(_find(makers()[name](**settings)), name=name)
    else:
        found = _find(_factory(name, settings))
    return dataclasses.replace(found, source=(name, settings) if settings else name)


def _find(given: Any) -> Problem:
    if isinstance(given, Problem):
        return given
    if isinstance(given, MDP):
        return Problem.from_model(given)
    if isinstance(given, os.PathLike) or (isinstance(given, str) and _is_file(given)):
        return _find(_read(Path(given).expanduser()))
    if isinstance(given, str):
        return problem(given)

    import gymnasium

    from tdlab.problems.gym_stepping import gymnasium_problem

    if isinstance(given, gymnasium.Env):
        return _find(gymnasium_problem(given))
    if callable(given):
        with users_code():
            made = given()
        if not isinstance(made, gymnasium.Env):
            return _find(made)
        with made:
            return _find(gymnasium_problem(made, factory=given))
    raise TypeError(
        "problem must be a name, a file, an MDP, or a Gymnasium environment or a function that makes one, "
        f"not {type(given).__name__}"
    )


def _is_file(name: str) -> bool:
    """A name of ours wins over a file that happens to share it."""
    suffix = Path(name).suffix.lower()
    return name not in makers() and (suffix in (*MODEL_SUFFIXES, ".txt", ".map") or Path(name).is_file())


def _read(path: Path) -> MDP:
    from tdlab.problems.maps import read_map
    from tdlab.problems.model_csv import read_model

    return read_model(path) if path.suffix.lower() in MODEL_SUFFIXES else read_map(path)


def _factory(name: str, settings: dict[str, Any]) -> Callable[[], Any]:
    import gymnasium

    module, _, identifier = name.rpartition(":")
    if module:  # Gymnasium's way to name the package that registers an id.
        try:
            importlib.import_module(module)
        except ModuleNotFoundError as error:
            raise ValueError(f"unknown problem {name!r}: {error}") from None
    checks.one_of("problem", identifier, [*makers(), *gymnasium.registry])
    # The specification, unlike the id, also means something to a process that has not registered it.
    return functools.partial(gymnasium.make, gymnasium.registry[identifier], **settings)
