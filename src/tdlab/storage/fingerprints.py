"""Knowing again a problem that is code."""

from collections.abc import Iterator
from typing import Any

from tdlab.compiler.foreign import identity, users_code
from tdlab.compiler.layout import Layout
from tdlab.problems.problem import Problem
from tdlab.storage.codec import digest


def code_fingerprint(problem: Problem) -> dict[str, str]:
    """Digests of the problem's code and, where they can be told from its state, of its parameters."""
    simulator = problem.simulator()
    if not problem.stepped:
        layout = Layout(simulator)
        return {
            "code": layout.plan.digest,
            "parameters": digest([layout.inside, layout.arrays, layout.shared]),
        }
    if problem.shares_environment:
        return {"code": _code(simulator.source), "use of masks": str(problem.shows_masks)}
    with users_code():
        first, second = simulator.source(), simulator.source()
    with first, second:
        # What differs between two new environments is no parameter: it is a clock, a handle or chance.
        parameters = [
            ours
            for ours, theirs in zip(_attributes(first), _attributes(second), strict=False)
            if ours == theirs
        ]
        return {
            "code": _code(first),
            "use of masks": str(problem.shows_masks),
            "parameters": digest(parameters),
        }


def _layers(env: Any) -> Iterator[Any]:
    import gymnasium

    from tdlab.problems.gym_known import HARMLESS_WRAPPERS

    while isinstance(env, gymnasium.Wrapper):
        if type(env) not in HARMLESS_WRAPPERS:
            yield env
        env = env.env
    yield env


def _code(env: Any) -> str:
    return digest([type(layer) for layer in _layers(env)])


def _attributes(env: Any) -> list[tuple[str, str]]:
    skipped = ("env", "spec", "_cached_spec", "_saved_kwargs", "render_mode", "metadata", "_metadata")
    return [
        (name, identity(value))
        for layer in _layers(env)
        for name, value in vars(layer).items()
        if name not in skipped
    ]
