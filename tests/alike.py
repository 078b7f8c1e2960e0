"""Comparing results bit for bit."""

import numpy as np


def assert_same_result(first, second):
    assert first.budget == second.budget
    assert (first.steps, first.cut) == (second.steps, second.cut)
    for name in (
        "returns",
        "lengths",
        "truncated",
        "rewards",
        "bin_ends",
        "weights",
        "diverged",
        "history_at",
    ):
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name), err_msg=name, strict=True)
    assert first.history.keys() == second.history.keys()
    for name, values in first.history.items():
        np.testing.assert_array_equal(values, second.history[name], err_msg=name, strict=True)


def assert_same_results(first, second):
    assert len(first) == len(second)
    for pair in zip(first, second, strict=True):
        assert_same_result(*pair)
