"""One episode of a policy, as a GIF."""

import contextlib
import dataclasses
import functools
import logging
import os
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from tdlab.agents.actors import Follow, actor
from tdlab.atomic import replacing
from tdlab.compiler.foreign import users_code
from tdlab.engine.driver import Budget
from tdlab.engine.loop import Run
from tdlab.experiments.recording import StepRecorder
from tdlab.experiments.running import carry_out, new_runs
from tdlab.plots.grids import _board
from tdlab.plots.style import COLOURS, text
from tdlab.policy import StepPolicy
from tdlab.problems.problem import Problem
from tdlab.problems.spaces import Finite
from tdlab.progress import Progress
from tdlab.task import Task

log = logging.getLogger("tdlab")
MOST_FRAMES = 300  # A longer episode is shown faster.
MOST_PANELS = 6


class Episode(NamedTuple):
    observations: np.ndarray  # Indices or vectors, with the last one too.
    actions: np.ndarray
    rewards: np.ndarray
    ended: bool


def film(problem: Problem, policy: Any, path: str | os.PathLike[str], steps: int = 500, seed: int = 0) -> str:
    """Write the GIF, and say how the episode went."""
    steps = min(steps, problem.time_limit or steps, len(policy) if isinstance(policy, StepPolicy) else steps)
    scene = _grid if problem.grid else _valley if problem.name in ("mountain-car", "MountainCar-v0") else None
    rendered = None if scene else _rendered(problem, policy, steps, seed)
    if rendered:
        frames, rewards, ended = rendered
    else:
        episode = _episode(problem, policy, steps, seed)
        frames, rewards, ended = _drawn(scene or _charts, problem, episode), episode.rewards, episode.ended
    milliseconds = int(np.clip(8000 / len(frames), 30, 250))
    with replacing(path) as draft:
        durations = [milliseconds] * (len(frames) - 1) + [1000]
        frames[0].save(draft, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0)
    return f"return {np.sum(rewards):.6g} in {len(rewards):,} steps" + ", not finished" * (not ended)


def _episode(problem: Problem, policy: Any, steps: int, seed: int) -> Episode:
    problem, budget = dataclasses.replace(problem, max_episode_steps=steps), Budget(1, "episodes")
    task = Task(problem)
    template = Run(task, Follow(task, actor(policy, task)), StepRecorder(problem))
    runs = new_runs(template, problem, range(1), seed, budget)
    carry_out(runs, problem, seed, [budget], 1, Progress("", enabled=False))
    run: Any = runs[0]
    written = run.recorder.log
    observations = np.concatenate([written.observations, [run.problem.observation]])
    return Episode(observations, written.actions, written.rewards, not run.episodes.truncated[0])


def _rendered(problem: Problem, policy: Any, steps: int, seed: int) -> tuple[list[Any], Any, bool] | None:
    """An episode as its Gymnasium environment draws it, if it can."""
    import gymnasium

    from tdlab.storage.problems import named_source

    source = named_source(problem)
    if problem.stepped:
        make = problem.simulator().source
    elif source and source[0] in gymnasium.registry:
        make = functools.partial(gymnasium.make, source[0], **source[1])
    else:
        return None
    if isinstance(make, functools.partial) and make.func is gymnasium.make:
        make = functools.partial(make, max_episode_steps=steps)
    with contextlib.ExitStack() as stack, users_code():
        env = make if isinstance(make, gymnasium.Env) else stack.enter_context(make())
        if "rgb_array" not in env.metadata.get("render_modes", ()) or env.render_mode not in (
            None,
            "rgb_array",
        ):
            return None
        env.unwrapped.render_mode = "rgb_array"
        try:
            return _stepped(env, problem, policy, steps, seed)
        except gymnasium.error.DependencyNotInstalled as error:
            log.warning("Drawing charts in place of the environment: %s", error)
            return None


def _stepped(env: Any, problem: Problem, policy: Any, steps: int, seed: int) -> tuple[list[Any], Any, bool]:
    observation, info = env.reset(seed=seed)
    frames, rewards, stride = [_picture(env.render())], [], 1
    for step in range(steps):
        extra = {"step": step} if isinstance(policy, StepPolicy) else {}
        extra |= {"mask": info["action_mask"]} if getattr(problem, "shows_masks", False) else {}
        action = policy(observation, **extra)
        observation, reward, terminated, truncated, info = env.step(
            np.array(action) if isinstance(action, tuple) else action
        )
        rewards.append(float(reward))
        is_last = terminated or truncated or step == steps - 1
        if len(rewards) % stride == 0 or is_last:
            frames.append(_picture(env.render()))
        if is_last:
            break
        if len(frames) > MOST_FRAMES:
            frames, stride = frames[::2], 2 * stride
    return frames, rewards, bool(terminated)


def _picture(pixels: Any) -> Any:
    return Image.fromarray(np.asarray(pixels, np.uint8)[..., :3]).quantize(method=Image.Quantize.FASTOCTREE)


# A scene draws what stands still, and returns the function that gives what moves at each time.
Moving = Callable[[int], Iterator[Any]]


def _drawn(
    scene: Callable[[Figure, Problem, Episode], Moving], problem: Problem, episode: Episode
) -> list[Any]:
    figure = Figure(figsize=(6.4, 3.6), dpi=90, layout="constrained")
    canvas, moving = FigureCanvasAgg(figure), scene(figure, problem, episode)
    caption = figure.suptitle(text(problem.name), x=0.02, ha="left", fontsize="medium", color="white")
    canvas.draw()
    background, returns = canvas.copy_from_bbox(figure.bbox), np.concatenate([[0], episode.rewards.cumsum()])
    frames = []
    for time in np.linspace(0, len(returns) - 1, min(len(returns), MOST_FRAMES)).round().astype(int):
        canvas.restore_region(background)
        caption.set(text=f"{text(problem.name)}: step {time}, return {returns[time]:.6g}", color="black")
        for artist in (caption, *moving(time)):
            figure.draw_artist(artist)
        frames.append(_picture(canvas.buffer_rgba()))
    return frames


def _marker(ax: Any, size: float) -> Any:
    return ax.plot([], [], "o", color=COLOURS[1], markersize=size, clip_on=False)[0]


def _grid(figure: Figure, problem: Problem, episode: Episode) -> Moving:
    grid = problem.grid
    assert grid is not None
    cell = min(0.6, 8 / grid.width, 6 / grid.height)
    figure.set_size_inches(max(grid.width * cell + 0.2, 4.2), max(grid.height * cell + 0.5, 1.5))
    ax = _board(problem, figure.add_subplot())
    rows, columns = np.divmod(episode.observations, grid.width)
    trail, agent = ax.plot([], [], color=COLOURS[0], alpha=0.5)[0], _marker(ax, max(4, 40 * cell))

    def moving(time: int) -> Iterator[Any]:
        trail.set_data(columns[: time + 1], rows[: time + 1])
        agent.set_data([columns[time]], [rows[time]])
        yield from (trail, agent)

    return moving


def _valley(figure: Figure, problem: Problem, episode: Episode) -> Moving:
    ax, road = figure.add_subplot(), np.linspace(-1.2, 0.6, 200)
    ax.fill_between(road, np.sin(3 * road), -1.1, color="0.85", edgecolor="0.3")
    ax.plot(
        [0.5, 0.5], np.sin(1.5) + np.array([0, 0.25]), ">-", color=COLOURS[2], markevery=[1], markersize=9
    )
    ax.set(xlim=(-1.2, 0.6), ylim=(-1.1, 1.4), yticks=[], xlabel="Position")
    ax.spines[["left", "top", "right"]].set_visible(False)
    car, throttle = _marker(ax, 14), ax.text(0, 0, "", ha="center", size=16)

    def moving(time: int) -> Iterator[Any]:
        x = episode.observations[time, 0]
        car.set_data([x], [np.sin(3 * x) + 0.08])
        push = "←·→"[episode.actions[time]] if time < len(episode.actions) else ""
        throttle.set(position=(x, np.sin(3 * x) + 0.2), text=push)
        yield from (car, throttle)

    return moving


def _charts(figure: Figure, problem: Problem, episode: Episode) -> Moving:
    """For a problem that has no picture: its states, actions and rewards as time goes by."""
    panels = [
        *_series(problem.observations, episode.observations, "state")[: MOST_PANELS - 2],
        *_series(problem.actions, episode.actions, "action")[:1],
        ("reward", episode.rewards, None),
    ]
    figure.set_size_inches(6.4, 0.8 + 1.05 * len(panels))
    lines = []
    for ax, (name, values, labels) in zip(figure.subplots(len(panels), sharex=True), panels, strict=True):
        ax.plot(values, color="0.85", drawstyle="steps-mid")
        ax.set_ylabel(text(name))
        ax.spines[["top", "right"]].set_visible(False)
        if labels is not None:
            seen = np.unique(values)
            ticks = seen[:: -(-len(seen) // 4)]
            ax.set_yticks(ticks, [text(labels[tick])[:24] for tick in ticks.tolist()])
        lines.append((ax.plot([], [], color=COLOURS[0], drawstyle="steps-mid")[0], _marker(ax, 5), values))
    ax.set_xlabel("Step")

    def moving(time: int) -> Iterator[Any]:
        for line, marker, values in lines:
            shown = values[: time + 1]
            line.set_data(np.arange(len(shown)), shown)
            marker.set_data([len(shown) - 1], shown[-1:])
            yield from (line, marker)

    return moving


def _series(space: Any, values: np.ndarray, kind: str) -> list[tuple[str, np.ndarray, Any]]:
    if isinstance(space, Finite):
        return [(kind, values, space.labels)]
    names = space.names or [f"{kind} {d}" for d in range(len(space))]
    return [(name, column, None) for name, column in zip(names, values.T, strict=True)]
