"""`tdlab show`"""

import itertools
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import tdlab
from tdlab.cli import compare, solve
from tdlab.cli.agents import parse_agents
from tdlab.cli.outputs import file_option, refuse_overwriting

SHOWN_STATES = 40

Saved = Annotated[Path, Argument(help="A result, study, solution or policy that tdlab saved.")]
OwnProblem = Annotated[
    str | None, Option(help="The problem, if it is your own code: as in my_file.py:Stock.")
]
OwnAgents = Annotated[list[str] | None, Option("--agent", help="An agent whose features are your own code.")]


def command(
    file: Saved,
    plot: Annotated[Path | None, file_option("Write the plots to an image.")] = None,
    report: Annotated[Path | None, file_option("Write one HTML page.")] = None,
    csv: Annotated[Path | None, file_option("Write the table.")] = None,
    curves: Annotated[Path | None, file_option("Write every run's curve as CSV.")] = None,
    score: Annotated[
        str | None, Option(help="What judges a run: mean, final, greedy, length or value_error.")
    ] = None,
    statistic: Annotated[str, Option(help="Over runs: mean, median or iqm.")] = "mean",
    as_json: Annotated[bool, Option("--json", help="Print JSON in place of the table.")] = False,
    problem: OwnProblem = None,
    agents: OwnAgents = None,
) -> None:
    """Sum up a saved file, and plot it."""
    from tdlab.policy import Policy

    refuse_overwriting(
        filter(None, [file, problem, *(agents or [])]), plot=plot, report=report, csv=csv, curves=curves
    )
    saved = opened(file, problem, agents)
    if isinstance(saved, Policy):
        _refuse("a policy", plot=plot, report=report, curves=curves, json=as_json)
        _show_policy(saved, csv)
    elif isinstance(saved, tdlab.Solution):
        _refuse("a solution", report=report, curves=curves)
        solve.show(saved, as_json, csv, plot)
    else:
        study = as_study(saved)
        if not as_json:
            print(_origin(study), end="\n\n")
        compare.show(study, score, statistic, as_json, plot, report, csv, is_sweep=bool(study.fresh))
        if curves:
            saved.to_csv(curves)


def opened(file: Path, problem: Any, agents: list[str] | None) -> Any:
    given = parse_agents(agents) if agents else [None]
    return tdlab.load(file, problem=problem, agent=given if len(given) > 1 else given[0])


def as_study(saved: Any) -> Any:
    """What cannot be worked out without the user's code is shown as unknown."""
    import numpy as np

    from tdlab.experiments.execution import Execution
    from tdlab.experiments.repeating import repeating_call
    from tdlab.experiments.scores import Scores

    study = saved
    if isinstance(saved, tdlab.Result):
        given: dict[str, Any] = {
            saved.budget.unit: saved.budget.amount,
            "runs": saved.runs,
            "seed": saved.seed,
        }
        given |= {"record": list(saved.job.record) or None, "every": saved.job.every}
        command = repeating_call(saved.problem, [saved.agent], given)
        study = tdlab.Study([saved], [repr(saved.agent)], Execution(), command)
    for result in study.results:
        try:
            result.has_policy and result.greedy  # noqa: B018
        except ValueError:
            result.greedy = Scores(*np.full((4, result.runs), np.nan), exact=False)  # type: ignore[misc]
    return study


def _origin(study: Any) -> str:
    first = study.results[0]
    lines = [f"Saved by tdlab {first.versions['tdlab']}, with seed {first.seed}."]
    if any(result.interrupted for result in study.results):
        finished = sum(int(result.finished.sum()) for result in study.results)
        runs = sum(result.runs for result in study.results)
        lines.append(f"The work was interrupted: {finished:,} of these {runs:,} runs are finished.")
    return "\n".join(lines)


def _refuse(kind: str, **options: Any) -> None:
    for name, value in options.items():
        if value:
            raise ValueError(f"--{name} does not apply to {kind}, which is what this file holds")


def _show_policy(policy: Any, csv: Path | None) -> None:
    from tdlab.problems.spaces import Finite
    from tdlab.storage.export import policy_columns

    print(policy)
    if isinstance(policy.observations, Finite) and isinstance(policy.actions, Finite):
        columns = policy_columns(policy)
        rows = zip(*columns.values(), strict=True)
        cells = [
            list(columns),
            *([_text(cell) for cell in row] for row in itertools.islice(rows, SHOWN_STATES)),
        ]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        for row in cells:
            print("  ".join(map(str.ljust, row, widths)).rstrip())
        if next(rows, None):
            print("... --csv FILE writes all rows.")
    if csv:
        policy.to_csv(csv)


def _text(cell: Any) -> str:
    text = "" if cell is None else f"{cell:.4g}" if isinstance(cell, float) else str(cell)
    return text if text.isprintable() else repr(text)
