"""Feature matrices for the states of a log."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from tdlab.offline.log import Log
from tdlab.problems.problem import Problem
from tdlab.problems.spaces import Continuous, Finite, Space
from tdlab.task import Task
from tdlab.values.binary import BinaryEncoder
from tdlab.values.coordinates import CoordinateFeatures
from tdlab.values.listed import encode_all
from tdlab.values.network import InputEncoder
from tdlab.values.tiles import TileCoding

Matrix = Any  # A NumPy array or a SciPy CSR array, with a row for each state.


def of_states(features: Any, log: Log) -> Matrix:
    """x(s) for every state of a finite log. By default, one feature for each."""
    assert isinstance(log.states, Finite)
    S = len(log.states)
    if features is None:
        return sparse.eye_array(S, format="csr")
    if isinstance(features, CoordinateFeatures):
        encoder = _linear_encoder(features, _problem(log, log.states))
        return _matrix(encoder, encoder.rows)
    if callable(features):
        return _call(features, log.states.labels)
    if np.ndim(features) != 2 or np.shape(features)[0] != S:
        raise ValueError(
            f"features must be coordinate features such as TileCoding(), a function of the state, or a matrix "
            f"with a row for each of the {S:,} states (see states=), "
            f"not {np.shape(features) or features!r}"
        )
    return _checked(sparse.csr_array(features) if sparse.issparse(features) else np.asarray(features))


def of_points(features: Any, log: Log, space: Continuous) -> Callable[[NDArray[np.float64]], Matrix]:
    """The function that gives x(s) for rows of points. By default, tile coding over the log's range."""
    features = TileCoding() if features is None else features
    if not (isinstance(features, CoordinateFeatures) or callable(features)):
        raise TypeError(
            f"for continuous states, features must be like TileCoding(), or a function, not {features!r:.60}"
        )
    return PointFeatures(features, _problem(log, space))


class PointFeatures:
    """Gives x(s) for rows of points, and remembers its features so that a policy can be saved."""

    def __init__(self, features: Any, problem: Problem) -> None:
        self.features = features
        self._encoder = None if callable(features) else _linear_encoder(features, problem)

    def __call__(self, points: NDArray[np.float64]) -> Matrix:
        if self._encoder is None:
            return _call(self.features, points if points.shape[1] > 1 else points[:, 0].tolist())
        return _matrix(self._encoder, encode_all(self._encoder, points))


def _problem(log: Log, states: Space) -> Problem:
    return Problem(log.table.name, states, log.actions, 1.0, None)  # type: ignore[arg-type]


def _linear_encoder(features: CoordinateFeatures, problem: Problem) -> Any:
    encoder = features.encoder(Task(problem), remember=1)
    if isinstance(encoder, InputEncoder):
        raise ValueError(f"least squares needs linear features, unlike {features}: use TileCoding()")
    return encoder


def _matrix(encoder: Any, rows: np.ndarray) -> Matrix:
    if not isinstance(encoder, BinaryEncoder):
        return rows
    pointers = np.arange(0, rows.size + 1, rows.shape[1])
    return sparse.csr_array((np.ones(rows.size), rows.ravel(), pointers), (len(rows), encoder.size))


def _call(function: Callable[[Any], Any], states: Any) -> Matrix:
    rows = [np.ravel(function(state)) for state in states]
    if len({len(row) for row in rows}) != 1:
        raise ValueError("features must give equally many numbers for every state")
    return _checked(np.array(rows))


def _checked(matrix: Matrix) -> Matrix:
    matrix = matrix.astype(np.float64)
    if not np.isfinite(matrix.data if sparse.issparse(matrix) else matrix).all():
        raise ValueError("features must be finite numbers")
    return matrix
