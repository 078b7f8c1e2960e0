"""Agents: each module holds one method's settings and its update rule."""

import importlib
import pkgutil


def by_name() -> dict[str, type]:
    """The built-in agents, under their names on the command line."""
    from tdlab.agents.agent import Agent

    found = {}
    for module in pkgutil.iter_modules(__path__):
        for value in vars(importlib.import_module(f"{__name__}.{module.name}")).values():
            if isinstance(value, type) and issubclass(value, Agent) and "name" in vars(value):
                found[value.name] = value
    return dict(sorted(found.items()))
