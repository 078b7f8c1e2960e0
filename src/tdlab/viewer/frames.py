"""What the cameras noted, cut into frames. All clips are cut at once, since most are too short to be worth a call."""

from collections.abc import Iterable, Sequence

import numpy as np

from tdlab.values.listed import encode_all
from tdlab.viewer.film import END, FURTHER, MOVE, OPENING, START, UPDATE, Clip
from tdlab.viewer.rig import Rig
from tdlab.viewer.targets import Columns, origins, rests


def _joined(sheets: Iterable[Columns]) -> tuple[Columns, np.ndarray]:
    """The rows end to end, and the sheet that each came from."""
    first, *_ = sheets = list(sheets)
    columns = {name: np.concatenate([sheet[name] for sheet in sheets]) for name in first}
    return columns, np.repeat(np.arange(len(sheets)), [len(sheet["changed"]) for sheet in sheets])


def cut_into_frames(rig: Rig, clips: Sequence[Clip], ends: Sequence[int]) -> None:
    """Put frames in the place of each clip's updates. `ends` is how many changes came before its last frame.

    A frame starts the clip, one shows each update and each step without any, and one more shows a note.
    `step` counts from the clip's first, and `reach` is how many steps an update's target spans, or 0.
    """
    steps, of_step = _joined(clip.steps for clip in clips)
    updates, of_update = _joined(clip.frames for clip in clips)
    every = np.arange(len(clips))
    first_step = np.searchsorted(of_step, [*every, len(clips)])
    is_opening = updates["step"] < 0  # A rule may learn before its first step.
    step = updates["step"] = first_step[of_update] + np.maximum(updates["step"], 0)

    outputs = steps["action"] if rig.letter == "Q" else np.zeros(len(of_step), int)
    origin = origins(rig.target, steps | {"output": outputs}, updates, first_step[of_update], rig.is_table)
    updates["rest"] = rests(rig.target, rig.job.problem.gamma, steps, updates, origin)
    updates["reach"] = np.where(origin < 0, 0, step - origin + 1)
    is_first = np.diff(np.where(is_opening, -1, step), prepend=-1).astype(bool) & ~is_opening
    updates["kind"] = np.select([is_opening, is_first], [OPENING, UPDATE], FURTHER)
    updates["changed"] = np.where(is_first, steps["changed"][step], updates["changed"])

    moves = np.flatnonzero(np.bincount(step[is_first], minlength=len(of_step)) == 0)
    noted = np.flatnonzero([clip.note != "" for clip in clips])
    frames = _in_order(
        {"step": first_step[:-1], "kind": np.full(len(clips), START), "changed": np.zeros(len(clips), int)},
        updates,
        {"step": moves, "kind": np.full(len(moves), MOVE), "changed": steps["changed"][moves]},
        {
            "step": first_step[noted + 1] - 1,
            "kind": np.full(len(noted), END),
            "changed": np.take(ends, noted),
        },
    )
    of_frame = of_step[frames["step"]]
    first_change = np.cumsum([0, *(len(clip.changes["cell"]) for clip in clips)])
    frames["changes"] = np.diff(frames.pop("changed") + first_change[of_frame], append=first_change[-1])
    frames["step"] -= first_step[of_frame]

    del steps["changed"]
    if rig.active is not None and not rig.is_finite:
        steps["tiles"] = encode_all(rig.encoder, steps["source"])
    first_frame = np.searchsorted(of_frame, [*every, len(clips)])
    for k, clip in enumerate(clips):
        its_frames, its_steps = slice(*first_frame[k : k + 2]), slice(*first_step[k : k + 2])
        clip.frames = {name: column[its_frames] for name, column in frames.items()}
        clip.steps = {name: column[its_steps] for name, column in steps.items()}


def _in_order(*sheets: Columns) -> Columns:
    """Frames by their step, and within it by their sheet. A column that a sheet lacks is 0."""
    order = np.argsort(np.concatenate([sheet["step"] for sheet in sheets]), kind="stable")
    types = {name: column.dtype for sheet in sheets for name, column in sheet.items()}
    return {
        name: np.concatenate([sheet.get(name, np.zeros(len(sheet["step"]), kind)) for sheet in sheets])[order]
        for name, kind in types.items()
    }
