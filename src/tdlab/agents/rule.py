"""The interface between the loop and an algorithm."""

from typing import Any

from tdlab.compiler.component import Component, Floats, Mask


class Rule(Component):
    """One run of an agent. It is told what happened and answers with an action; it never calls the problem."""

    def begin(self, observation: Any, mask: Mask) -> Any:
        """An episode starts. Return its first action."""
        raise NotImplementedError

    def step(self, reward: float, observation: Any, mask: Mask, terminated: bool, truncated: bool) -> Any:
        """Learn from the last action's outcome, and return the next action.

        At most one of `terminated` and `truncated` is set. Either ends the episode, and the action is then
        ignored; after `truncated` the future still has a value, so bootstrap.
        """
        raise NotImplementedError

    def weights(self) -> dict[str, Floats]:
        """In Python, with a first axis of runs: the weights of the action values "Q" and the state values "V"."""
        return {name: getattr(self, name).w for name in ("Q", "V") if hasattr(self, name)}
