"""Filming a run, clip by clip. However long it is, it runs once, and what is kept stays bounded."""

from typing import Any

import numpy as np

from tdlab.compiler.batch import Batch
from tdlab.engine.driver import Budget, drive
from tdlab.engine.loop import Run
from tdlab.experiments.job import Job
from tdlab.experiments.running import Curves, connected
from tdlab.progress import Progress
from tdlab.values.listed import encode_all
from tdlab.viewer.film import END, FURTHER, MOVE, START, UPDATE, Clip, Film, differences
from tdlab.viewer.rig import Rig
from tdlab.viewer.scene import exact_values
from tdlab.viewer.targets import Columns, origins, rests

STRETCH = 100  # The steps in a clip, under a budget of steps.
MOST_CLIPS, MOST_BYTES = 1024, 2**26
CURVE_POINTS = 1000


def film_run(job: Job, budget: Budget, title: str, progress: bool) -> Film:
    rig = Rig(job)
    width = STRETCH if budget.unit == "steps" else 1
    count = -(-budget.amount // width)
    film = Film({"title": title}, {}, {}, stride=2 ** ((count - 1) // MOST_CLIPS).bit_length())
    runs = rig.start(budget)

    with connected(runs, job.problem, job.seed), Progress(f"Recording {title}", progress) as bar:

        def advance(clips: int) -> None:
            stop = Budget(min(clips * width, budget.amount), budget.unit)
            drive(runs, stop, lambda _: bar.update(getattr(runs[0].clock, budget.unit) / budget.amount))

        number = size = 0
        while not runs[0].diverged:
            film.clips[number] = _film_clip(rig, runs, lambda: advance(number + 1))  # noqa: B023  Called at once.
            size += film.clips[number].size
            while size > MOST_BYTES and film.stride < count:
                film.thin(2 * film.stride)
                size = sum(clip.size for clip in film.clips.values())
            if number == count - 1:
                break
            number = min((number // film.stride + 1) * film.stride, count - 1)
            advance(number)
    film.thin(film.stride)
    _describe(film, rig, runs, budget)
    return film


def _film_clip(rig: Rig, runs: Batch[Run], advance: Any) -> Clip:
    reel, before, first_step = runs.view(rig.reel, 0), rig.weights(runs), int(runs[0].clock.steps)
    reel.shown, reel.is_rolling = before if rig.follows_weights else 0, True
    advance()
    was_cut, reel.is_rolling = not reel.is_rolling, False
    steps, updates, changes = reel.steps.taken(), reel.updates.taken(), reel.changes.taken()
    last = differences(reel.shown if rig.follows_weights else before, rig.weights(runs))

    note = "The values as they now stand." if len(last["cell"]) else ""
    if was_cut:
        skipped = int(runs[0].clock.steps) - first_step - len(steps["reward"])
        note = f"Skipped to save space: {f'{skipped:,} more steps' if skipped else 'the remaining updates'}."
    with np.errstate(all="ignore"):  # A run may be diverging.
        frames = _frames(rig, steps, updates, len(changes["cell"]), len(last["cell"]) if note else None)
    changes = {name: np.concatenate([column, last[name]]) for name, column in changes.items()}
    if rig.active is not None and not rig.is_finite:
        steps["tiles"] = encode_all(rig.encoder, steps["source"])
    del steps["changed"]
    return Clip(before, frames, changes, steps, note)


def _frames(rig: Rig, steps: Columns, updates: Columns, changes: int, last_changes: int | None) -> Columns:
    """A frame to start, one for each update and each step without any, and maybe one for the last changes.

    `step` counts from the clip's first, and `reach` is how many steps an update's target spans, or 0.
    """
    outputs = steps["action"] if rig.letter == "Q" else np.zeros(len(steps["reward"]), int)
    origin = origins(rig.target, steps | {"output": outputs}, updates, by_state=rig.is_table)
    rest = rests(rig.target, rig.job.problem.gamma, steps, updates, origin)
    columns = updates | {"rest": rest, "reach": np.where(origin < 0, 0, updates["step"] - origin + 1)}

    counts = np.bincount(updates["step"], minlength=len(steps["reward"]))
    step = np.repeat(np.arange(len(counts)), np.maximum(counts, 1))
    has_update, is_first = counts[step] > 0, np.diff(step, prepend=-1) > 0
    frames = {name: np.zeros(len(step), column.dtype) for name, column in columns.items()}
    for name, column in columns.items():
        frames[name][has_update] = column
    changed = np.where(is_first, steps["changed"][step], frames.pop("changed"))
    frames["kind"] = np.where(has_update, np.where(is_first, UPDATE, FURTHER), MOVE)
    frames["changes"] = np.diff(changed, append=changes)
    frames["step"] = step

    opening = {"kind": START, "changes": changed[0]}
    closing = {} if last_changes is None else {"kind": END, "changes": last_changes, "step": step[-1]}
    return {
        name: np.r_[opening.get(name, 0), column, np.full(int(bool(closing)), closing.get(name, 0))]
        for name, column in frames.items()
    }


def _describe(film: Film, rig: Rig, runs: Batch[Run], budget: Budget) -> None:
    policy, target = getattr(rig.job.agent, "evaluated_policy", None), rig.target
    film.facts |= rig.plane | {name: getattr(rig, name) for name in ("letter", "outputs", "layers")}
    film.facts |= {
        "target": {
            "rest": target.rest,
            "name": target.name,
            "span": target.span,
            "n": target.n,
            "plans": target.plans,
        },
        "form": _form(rig),
        "exact": "optimal" if policy is None else "policy",
        "improves": policy is None and rig.letter == "Q",
        "diverged": bool(runs[0].diverged),
    }
    film.arrays |= _curve(Curves(runs, budget), budget)
    if rig.job.agent.discounts(rig.job.problem):
        film.arrays |= exact_values(rig.job.problem, policy)
    if rig.active is not None:
        film.arrays["active"] = rig.active


def _form(rig: Rig) -> str:
    """How a target becomes a change: straight in a "value", through a table's "trace", or in the "weights"."""
    if not rig.has_traces or getattr(rig.job.agent, "lam", None) == 0:
        return "value" if rig.follows_weights else "weights"
    is_dutch = getattr(rig.job.agent, "trace", None) == "dutch"
    return "dutch" if is_dutch else "trace" if rig.is_table else "traced weights"


def _curve(curves: Curves, budget: Budget) -> Columns:
    """Returns and lengths by episode, or the reward per step: the means of as many together as keeps them few."""
    columns = (
        {"y": curves.returns, "lengths": curves.lengths}
        if budget.unit == "episodes"
        else {"y": curves.rewards}
    )
    count = np.count_nonzero(~np.isnan(columns["y"]))  # A run that diverged stopped early.
    starts = np.arange(0, count, -(-count // CURVE_POINTS) or 1)
    return {
        f"curve.{name}": np.add.reduceat(values.ravel()[:count], starts) / np.diff(starts, append=count)
        for name, values in (columns | {"x": curves.bin_ends}).items()
    }
