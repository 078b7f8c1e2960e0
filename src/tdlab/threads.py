"""Sharing work on the rows of a large model among threads."""

import contextlib
import functools
import itertools
import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Result = TypeVar("Result")
MOST_THREADS = 8  # More gain nothing, as the work is bound by memory.


def split_rows(pointers: NDArray[np.integer], entries: int) -> list[slice]:
    """Cut rows into runs that hold about `entries` entries each."""
    rows = len(pointers) - 1
    if pointers[-1] < 2 * entries:
        return [slice(0, rows)]
    cuts = np.searchsorted(pointers, np.arange(entries, pointers[-1], entries, dtype=pointers.dtype))
    return list(itertools.starmap(slice, itertools.pairwise(sorted({0, *cuts.tolist(), rows}))))


def split_evenly(rows: int, width: int, entries: int) -> list[slice]:
    """The same, for rows of one width."""
    step = entries // width + 1
    return [slice(first, first + step) for first in range(0, rows, step)]


def plain_blas(worthwhile: bool = True) -> contextlib.AbstractContextManager[Any]:
    """Keep NumPy's products on the calling thread.

    BLAS threads wait for each other by spinning. On a busy machine, that makes each product take milliseconds.
    """
    return _blas("scipy.linalg" in sys.modules).limit(limits=1) if worthwhile else contextlib.nullcontext()


@functools.cache
def _blas(with_scipy: bool) -> Any:
    """The libraries that are loaded. SciPy brings one of its own."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_parallel(work: Callable[[slice], Result], blocks: Sequence[slice]) -> list[Result]:
    """`work` for each block, which should release the GIL. Of several errors, the earliest is raised."""
    threads = min(len(blocks) // 4, MOST_THREADS)
    if threads < 2 or (threads := min(threads, cores())) < 2:
        return list(map(work, blocks))
    cuts = [len(blocks) * thread // threads for thread in range(threads + 1)]
    mine, *others = (blocks[begin:end] for begin, end in itertools.pairwise(cuts))
    with ThreadPoolExecutor(threads - 1) as pool:
        shares = pool.map(lambda share: list(map(work, share)), others)
        return [*map(work, mine), *itertools.chain.from_iterable(shares)]
