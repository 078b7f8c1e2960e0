"""`tdlab fit`: values and a policy from logged transitions."""

import dataclasses
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from tdlab.cli.outputs import print_json, refuse_overwriting

if TYPE_CHECKING:
    from tdlab.offline.results import Fit

SHOWN_STATES = 40


def command(
    log: Annotated[Path, Argument(help="A CSV file: state, action, reward, next_state, terminated.")],
    method: Annotated[
        str, Option(help="model, td, monte-carlo, importance-sampling, lstd or lspi.")
    ] = "model",
    gamma: Annotated[float, Option(help="The discount.")] = 0.99,
    policy: Annotated[
        str | None, Option(help="The policy to value: 'random', or a CSV file of state, action, probability.")
    ] = None,
    min_count: Annotated[int | None, Option(help="Avoid actions with fewer rows than this.")] = None,
    unknown_value: Annotated[float | None, Option(help="The worth of a state beyond the data.")] = None,
    csv: Annotated[Path | None, Option(help="Write each state's action and value to this file.")] = None,
    save: Annotated[Path | None, Option(help="Keep the policy in this file, for tdlab.load.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print everything as JSON.")] = False,
) -> None:
    """Find values and a policy from logged transitions."""
    from tdlab.offline.fit import fit

    refuse_overwriting([log, Path(policy or log)], csv=csv, save=save)
    result = fit(log, method, gamma=gamma, policy=policy, min_count=min_count, unknown_value=unknown_value)
    if csv:
        result.to_csv(csv)
    if save:
        result.policy.save(save)
    if as_json:
        print_json(_described(result))
        return
    if result.tables is not None:
        _print_states(result)
    print(result)


def _print_states(result: "Fit") -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    columns = result.columns()
    table = Table(box=None, pad_edge=False)
    for name in columns:
        table.add_column(name, justify="right" if name in ("value", "rows") else "left", overflow="fold")
    for _, state, action, value, rows in zip(range(SHOWN_STATES), *columns.values(), strict=False):
        cells = [
            state,
            "" if action is None else action,
            "unknown" if math.isnan(value) else f"{value:.6g}",
            f"{rows:,}",
        ]
        table.add_row(*(Text(text if (text := str(cell)).isprintable() else repr(text)) for cell in cells))
    Console().print(table)
    if (more := len(result.states) - SHOWN_STATES) > 0:
        print(f"... and {more:,} more states: --csv FILE writes them all.")
    print("\nThe actions are", ", ".join(map(repr, result.actions[:SHOWN_STATES])), end="")
    print(", ..." if len(result.actions) > SHOWN_STATES else ".")


def _described(result: "Fit") -> dict[str, Any]:
    described = {"method": result.method, "gamma": result.gamma, "actions": list(result.actions)}
    if result.tables is not None:
        described |= {
            "states": list(result.states),
            "policy": result.columns()["action"],
            "v": result.v_table.tolist(),
            "q": result.q_table.tolist(),
        }
    if result.estimate:
        described["estimate"] = dataclasses.asdict(result.estimate)
    return described | {"counts": result.coverage.counts.tolist(), "coverage": result.coverage.notes}
