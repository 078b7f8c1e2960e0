"""Work that threads share."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from tdlab.threads import in_parallel, plain_blas, split_evenly, split_rows


@pytest.mark.parametrize("entries", [1, 7, 50, 1000])
def test_blocks_cover_each_row_once(entries):
    pointers = np.random.default_rng(0).integers(5, size=101).cumsum()
    for blocks in split_rows(pointers - pointers[0], entries), split_evenly(100, 3, entries):
        assert np.concatenate(in_parallel(np.arange(100).__getitem__, blocks)).tolist() == list(range(100))


def test_work_may_share_its_own_work():
    blocks = split_evenly(20, 1, 1)
    assert in_parallel(lambda a: sum(in_parallel(lambda b: a.start, blocks)), blocks) == list(
        range(0, 400, 20)
    )


def test_the_earliest_error_is_raised():
    with pytest.raises(IndexError, match="index 3 "):
        in_parallel(lambda block: np.zeros(3)[block.start], split_evenly(20, 1, 1))


def test_blas_gets_its_threads_back_in_whatever_order_they_leave():
    def threads():
        return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}

    with ThreadPoolExecutor(1) as pool:
        before, theirs = threads(), plain_blas()
        with plain_blas():
            pool.submit(theirs.__enter__).result()
            assert threads() <= {1}
        pool.submit(theirs.__exit__, None, None, None).result()
        assert threads() == before
