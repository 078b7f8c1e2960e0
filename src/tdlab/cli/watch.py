"""`tdlab watch`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import tdlab
from tdlab import checks
from tdlab.cli.agents import parse_agents
from tdlab.cli.outputs import refuse_overwriting


def command(
    problem: Annotated[str, Argument(help="A built-in name, a Gymnasium id, or a file: see `tdlab list`.")],
    agents: Annotated[
        list[str],
        Argument(help="Up to four, such as sarsa and sarsa:n=4; or value-iteration and policy-iteration."),
    ],
    episodes: Annotated[int | None, Option(help="How long the run is.  [default: 200]")] = None,
    steps: Annotated[float | None, Option(help="In place of episodes.", metavar="INTEGER")] = None,
    seed: int = 0,
    gamma: Annotated[float | None, Option(help="Overrides the problem's discount.")] = None,
    max_episode_steps: Annotated[int | None, Option(help="Overrides the problem's time limit.")] = None,
    alpha: Annotated[str | None, Option(help="Step size.", metavar="VALUES")] = None,
    epsilon: Annotated[str | None, Option(help="Exploration.", metavar="VALUES")] = None,
    n: Annotated[str | None, Option(help="Steps in a target.", metavar="VALUES")] = None,
    lam: Annotated[str | None, Option(help="Trace decay.", metavar="VALUES")] = None,
    features: Annotated[str | None, Option(help="Such as 'TileCoding(tiles=4)'.", metavar="VALUES")] = None,
    in_place: Annotated[bool, Option("--in-place", help="A solver uses each new value at once.")] = False,
    out: Annotated[Path, Option(help="Where to write the page.", metavar="FILE")] = Path("watch.html"),
) -> None:
    """Record a run or a solver as one HTML page that replays every update."""
    refuse_overwriting([problem, *agents], out=out)
    options = {"alpha": alpha, "epsilon": epsilon, "n": n, "lam": lam, "features": features}
    names = [text.lower().replace("_", "-") for text in agents]
    solvers = [name for name in names if name.endswith("iteration")]
    learners = [text for text, name in zip(agents, names, strict=True) if name not in solvers]
    page = tdlab.watch(
        problem,
        solvers + parse_agents(learners, **options),
        episodes=episodes,
        steps=None if steps is None else checks.whole("--steps", steps),
        seed=seed,
        gamma=gamma,
        max_episode_steps=max_episode_steps,
        in_place=in_place,
        out=out,
    )
    thinned = f", thinned to one part in {page.stride:,}" * (page.stride > 1)
    print(f"Wrote {out} ({len(page.html) / 1e6:.1f} MB{thinned}). Open it in a browser.")
