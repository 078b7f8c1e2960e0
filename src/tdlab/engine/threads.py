"""Spread a batch of runs over the cores. The compiled loop holds no lock, so threads suffice."""

import concurrent.futures
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from tdlab import checks
from tdlab.compiler.batch import Batch
from tdlab.compiler.debugging import is_uncompiled
from tdlab.engine.driver import compile_loop, trim_logs
from tdlab.engine.loop import Run
from tdlab.threads import cores

Answer = TypeVar("Answer")
Report = Callable[[float], None]


class Stopped(Exception):
    """Ends a thread's work between two chunks, because another part failed or the user interrupted."""


def worker_count(workers: int | None) -> int:
    return cores() if workers is None else checks.whole("workers", workers, high=4096)


def split(runs: int, workers: int, most: int) -> list[range]:
    """Nearly equal parts of at most `most` runs, as many for each worker."""
    parts = min(runs, workers * -(-runs // (workers * most)))
    return [range(runs * k // parts, runs * (k + 1) // parts) for k in range(parts)]


def spread(
    runs: Batch[Run],
    parts: list[range],
    work: Callable[[Batch[Run], Report], Answer],
    workers: int,
    progress: Report,
) -> list[Answer]:
    """Call `work` on each part, which reports the share that it has done.

    However this ends, `runs` holds what has been learned so far.
    """
    compile_loop(runs)
    shares, stop = np.zeros(len(parts)), threading.Event()
    states: dict[int, dict[str, np.ndarray]] = {}
    is_threaded = workers > 1 and len(parts) > 1 and not is_uncompiled()

    def work_on(number: int) -> Answer:
        def report(share: float) -> None:
            shares[number] = share
            if stop.is_set():
                raise Stopped
            if not is_threaded:
                progress(float(shares.sum()) / len(parts))

        part = runs if len(parts) == 1 else runs.part(parts[number].start, parts[number].stop)
        try:
            return work(part, report)
        finally:
            trim_logs(part)
            if part is not runs:
                states[parts[number].start] = state = part.state()
                runs.absorb(parts[number].start, state)

    try:
        if not is_threaded:
            return [work_on(number) for number in range(len(parts))]
        pool = concurrent.futures.ThreadPoolExecutor(workers)
        try:
            futures = [pool.submit(work_on, number) for number in range(len(parts))]
            _wait(futures, lambda: progress(float(shares.mean())))
            return [future.result() for future in futures]
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)
    finally:
        runs.merge(states)


def _wait(futures: list[concurrent.futures.Future[Any]], tick: Callable[[], None]) -> None:
    pending = set(futures)
    while pending:
        done, pending = concurrent.futures.wait(pending, 0.1, concurrent.futures.FIRST_EXCEPTION)
        for future in done:
            future.result()
        tick()
