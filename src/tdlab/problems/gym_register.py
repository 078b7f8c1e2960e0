"""The built-in problems as Gymnasium ids, such as "tdlab/cliff". `import tdlab` runs this, so it imports little."""

import sys
from typing import Any

# Listed here because finding them would import them all. A test keeps the list complete.
NAMES = (
    "access-control",
    "baird",
    "blackjack",
    "car-rental",
    "cliff",
    "dyna-maze",
    "gambler",
    "grid-4x4",
    "grid-5x5",
    "inventory",
    "lecture-grid",
    "maximization-bias",
    "mountain-car",
    "random-walk",
    "random-walk-1000",
    "random-walk-19",
    "recycling-robot",
    "short-corridor",
    "testbed",
    "windy",
)


def make_env(name: str, render_mode: None = None, **settings: Any) -> Any:
    from tdlab.problems.gym_compiled import CompiledEnv
    from tdlab.problems.gym_env import ModelEnv
    from tdlab.problems.resolve import problem

    if render_mode is not None:
        raise ValueError(f"tdlab/{name} has no render_mode={render_mode!r}: tdlab.watch shows a run")
    found = problem(name, **settings)
    return CompiledEnv(found) if found.model is None else ModelEnv(found.model)


def _register(gymnasium: Any) -> None:
    for name in NAMES:
        if f"tdlab/{name}" not in gymnasium.registry:
            gymnasium.register(f"tdlab/{name}", f"{__name__}:make_env", kwargs={"name": name})


class _Watch:
    """An import finder that lets the others find Gymnasium, and registers the ids once it has loaded."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name != "gymnasium":
            return None
        specs = (
            finder.find_spec(name, path, target) for finder in sys.meta_path if not isinstance(finder, _Watch)
        )
        spec: Any = next(filter(None, specs), None)
        if spec is not None:
            load = spec.loader.exec_module

            def load_and_register(module: Any) -> None:
                load(module)
                if module.__name__ == name:  # A loader may serve other modules too.
                    _register(module)

            spec.loader.exec_module = load_and_register
        return spec


def register() -> None:
    """Now if Gymnasium has been imported, and otherwise when it is: importing it takes a fifth of a second."""
    if "gymnasium" in sys.modules:
        _register(sys.modules["gymnasium"])
    else:
        sys.meta_path.insert(0, _Watch())
