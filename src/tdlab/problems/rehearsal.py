"""A few steps of a user's simulator in plain Python, which show what its attributes will hold.

So `self.stock` may first be set in `reset`, and `self.heat = 20` may later become 20.5, as in any other class.
"""

import copy
import inspect
import itertools
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

from tdlab.compiler.component import Component
from tdlab.compiler.foreign import class_attributes, instructions, is_namespace, users_code
from tdlab.compiler.plain import is_number, storable
from tdlab.compiler.snapshots import pinned
from tdlab.problems.spaces import Finite, Space

STEPS = 30


def rehearsed(instance: Any, actions: Space) -> tuple[Any, Any]:
    """A copy of the instance whose attributes are all there and wide enough, and an example of a state."""
    ready = copy.deepcopy(instance)
    for name, value in class_attributes(type(instance)).items():
        if isinstance(value, list | np.ndarray):  # Or the rehearsal would change the class.
            vars(ready).setdefault(name, copy.deepcopy(value))
    actor, states, changed = copy.deepcopy(ready), [], set()
    for state in itertools.islice(_states(actor, actions), STEPS):
        states.append(copy.deepcopy(state))
        for name, value in vars(actor).items():
            first = getattr(ready, name, None)
            if first is not None and isinstance(value, list | np.ndarray) and not _same(first, value):
                changed.add(name)
            vars(ready)[name] = _widened(f"{type(instance).__name__}.{name}", first, value)
    _refuse_hidden_masks(type(instance), changed)
    return ready, states[-1]


def _same(first: Any, later: Any) -> bool:
    return np.asarray(storable(first)).tobytes() == np.asarray(storable(later)).tobytes()


def _states(actor: Any, actions: Space) -> Iterator[Any]:
    rng, name = np.random.default_rng(0), type(actor).__name__
    while True:
        with users_code():
            state, terminated = actor.reset(rng), False
        if state is None or (isinstance(state, tuple) and any(isinstance(part, dict) for part in state)):
            raise TypeError(f"{name}.reset must return the first state alone, not {state!r}")
        yield state
        while not terminated:
            with users_code():
                action = _any_action(actor, state, actions, rng)
                if action is None:  # The compiled guard will report it.
                    return
                answer = actor.step(action, rng)
            if not _is_outcome(answer):
                raise TypeError(
                    f"{name}.step must return (state, reward, terminated), with a number as the reward "
                    f"and True or False last, not {answer!r}"
                )
            state, _, terminated = answer
            yield state


def _is_outcome(answer: Any) -> bool:
    if not (isinstance(answer, tuple) and len(answer) == 3 and is_number(answer[1]) and is_number(answer[2])):
        return False
    reward, ended = (np.asarray(part).dtype.kind for part in answer[1:])
    return ended == "b" or (ended == "i" and reward != "b" and answer[2] in (0, 1))


def _any_action(actor: Any, state: Any, actions: Space, rng: np.random.Generator) -> Any:
    if not isinstance(actions, Finite):
        vector = np.clip(rng.normal(size=len(actions)), actions.low, actions.high)
        return float(vector[0]) if actions.shape == () else vector
    labels = (actions.labels[index] for index in rng.permutation(len(actions)))
    return next((a for a in labels if not hasattr(actor, "allowed") or actor.allowed(state, a)), None)


def _widened(name: str, first: Any, later: Any) -> Any:
    """The first value, or zero if there was none, in a type that can also hold the later one."""
    if type(later) is tuple and (first is None or (type(first) is tuple and len(first) == len(later))):
        return tuple(_widened(name, a, b) for a, b in zip(first or [None] * len(later), later, strict=True))
    held, given = storable(first), storable(later)
    if not (is_number(given) or (isinstance(given, np.ndarray) and given.dtype.kind in "biuf")):
        if _is_plain_object(first) and type(first) is type(later):
            for part, value in vars(later).items():
                vars(first)[part] = _widened(f"{name}.{part}", getattr(first, part, None), value)
        return copy.deepcopy(later) if first is None else first
    if held is None or (isinstance(held, list) and not held):
        held = np.zeros_like(given)
    if np.shape(held) != np.shape(given):
        raise ValueError(
            f"{name} went from the shape {np.shape(held)} to {np.shape(given)}, and an attribute must keep its "
            "shape: use an array that is large enough, and a count"
        )
    wide = np.asarray(held).astype(np.result_type(np.asarray(held), np.asarray(given)), copy=False)
    return wide if wide.ndim else wide.item()


def _refuse_hidden_masks(cls: type, changed: set[str]) -> None:
    """Learned policies ask `allowed` about any state, outside any run."""
    if not hasattr(cls, "allowed"):
        return
    changed = changed | _touched(cls, ["reset", "step"], "STORE_ATTR")
    if hidden := sorted(changed & _touched(cls, ["allowed"], "LOAD_ATTR")):
        raise ValueError(
            f"{cls.__name__}.allowed reads self.{hidden[0]}, which changes during a run: "
            "it must depend on its `state` argument and on fixed parameters alone"
        )


def _touched(cls: type, methods: list[str], how: str) -> set[str]:
    """The attributes that these methods, and those that they call, load or store."""
    found = set()
    for name in methods:
        method = getattr(cls, name, None)
        if inspect.isfunction(method := getattr(method, "fget", method)):
            for (_, owner), (operation, attribute) in itertools.pairwise(instructions(method.__code__)):
                if operation in ("LOAD_ATTR", "LOAD_METHOD") and attribute not in methods:
                    methods.append(attribute)
                if operation == how and (how == "STORE_ATTR" or "self" in np.ravel(owner).tolist()[-1:]):
                    found.add(attribute)
    return found


def _is_plain_object(value: Any) -> bool:
    return (
        is_namespace(value)
        and not isinstance(value, type)
        and not inspect.ismodule(value)
        and hasattr(value, "__dict__")
    )


def as_component(instance: Any) -> Any:
    """An object of a plain class, and those that it holds, as components that later edits do not reach."""
    cls, copies = type(instance), dict[int, Any]()
    written = {
        name: pinned(value, copies)
        for name, value in class_attributes(cls).items()
        if name[:2] != "__" and name != "_declaration"
    }
    if "prepare" in written:
        raise TypeError(f"{cls.__name__}.prepare has a name that tdlab uses itself: rename it")
    kind = type(cls.__name__, (Component,), {"__module__": "user", **written})
    component: Any = object.__new__(kind)
    for name, value in vars(instance).items():
        if isinstance(value, tuple) and hasattr(value, "_asdict"):
            value = SimpleNamespace(**value._asdict())
        vars(component)[name] = as_component(value) if _is_plain_object(value) else pinned(value, copies)
    return component
