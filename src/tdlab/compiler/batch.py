"""The state of many runs of one component, in arrays that both Python and compiled code can reach."""

import inspect
import math
from typing import Any, Generic, Self, TypeVar, cast

import numpy as np

from tdlab.compiler.component import Component, Each, Fixed
from tdlab.compiler.foreign import PythonCall, is_own
from tdlab.compiler.layout import CACHE_LINE, Layout
from tdlab.compiler.lowering import BatchType
from tdlab.compiler.plain import refuse_loss

C = TypeVar("C", bound=Component)
PAGE = 4096


def _aligned_zeros(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    memory = np.zeros(math.prod(shape) * dtype.itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, offset=-memory.ctypes.data % CACHE_LINE)


def _aligned_copy(array: np.ndarray) -> np.ndarray:
    duplicate = _aligned_zeros(array.shape, array.dtype)
    duplicate[...] = array
    return duplicate


def _repeated(first: np.ndarray | Each, runs: int) -> np.ndarray:
    if isinstance(first, Each):
        return np.broadcast_to(first.rows, (runs, *first.rows.shape[1:]))
    if not first.size:
        return np.zeros((runs, *first.shape), first.dtype)
    array = _aligned_zeros((runs, *first.shape), first.dtype)
    is_uniform = not any(first.strides)
    if (first.flat[:1] if is_uniform else first).any():  # Untouched zeros take no memory.
        array[...] = first
    return array


class Batch(Generic[C]):
    """`batch[i]` is the component of run i, in Python and in a kernel alike. `batch.all` spans the runs."""

    def __init__(self, template: C | Layout, runs: range, seed: int = 0) -> None:
        self.layout = layout = template if isinstance(template, Layout) else Layout(template)
        self._numba_type_ = BatchType(layout.plan, layout.dtype.itemsize)
        records = _aligned_zeros((len(runs),), layout.dtype)
        for path, value in layout.inside.items():
            records[path][0] = value
        for path, array in layout.shared.items():
            records[path][0] = array.ctypes.data, *array.shape
        rows = records.view(np.uint8).reshape(len(runs), -1)
        rows[1:] = rows[0]
        self._adopt(
            runs, records, {path: _repeated(first, len(runs)) for path, first in layout.arrays.items()}
        )
        self.prepare(seed)

    def prepare(self, seed: int) -> None:
        """Start the random streams, and draw whatever else differs between runs."""
        for component in self.layout.components.values():
            if type(component).prepare is not Component.prepare:
                self.view(component).prepare(seed, self.runs)

    def _adopt(self, runs: range, records: np.ndarray, arrays: dict[str, np.ndarray]) -> None:
        self.runs, self.records, self.address = runs, records, records.ctypes.data
        self.arrays: dict[str, np.ndarray] = {}
        self.calls: dict[tuple[str, int], Any] = {}
        for path, array in arrays.items():
            self.bind(path, array)

    def bind(self, path: str, array: np.ndarray) -> None:
        """Make `array[i]`, which must be contiguous, run i's array."""
        self.arrays[path] = array
        places = self.records[path]
        places[:] = array.ctypes.data, *array.shape[1:]
        if array.strides[0]:
            places[:, 0] += array.strides[0] * np.arange(len(places))

    def resize(self, path: str, rows: int) -> None:
        """Give each run's array this many rows, keeping those that fit."""
        old = self.arrays[path]
        if rows == old.shape[1]:
            return
        new = _aligned_zeros((len(self), rows, *old.shape[2:]), old.dtype)
        new[:, : old.shape[1]] = old[:, :rows]
        self.bind(path, new)

    def trim(self, path: str, rows: int) -> None:
        """Let each run's array end after this many rows, where it lies."""
        if rows < self.arrays[path].shape[1]:
            self.bind(path, self.arrays[path][:, :rows])

    def part(self, start: int, stop: int) -> Self:
        """Some of the runs, for one thread to work on. `merge` brings its work back."""
        part = object.__new__(type(self))
        part.layout, part._numba_type_ = self.layout, self._numba_type_
        arrays, records = (
            {path: array[start:stop] for path, array in self.arrays.items()},
            self.records[start:stop],
        )
        # Small arrays are copied, or two cores would fight over the cache line at the boundary. Python functions
        # that the runs call know the memory where it is now, so with those it stays.
        if not self.calls:
            records = _aligned_copy(records.view(np.uint8)).view(self.layout.dtype)
            for path, array in arrays.items():
                if array.flags.writeable and array.strides[0] < PAGE:
                    arrays[path] = _aligned_copy(array)
        part._adopt(self.runs[start:stop], records, arrays)
        part.calls = {(path, i - start): call for (path, i), call in self.calls.items() if start <= i < stop}
        return part

    def merge(self, states: dict[int, dict[str, np.ndarray]]) -> None:
        """Write the `state()` of parts into the runs from the given indices on, emptying `states` to free them."""
        for path, array in list(self.arrays.items()):
            rows = max((state[path].shape[1] for state in states.values() if path in state), default=0)
            if rows > array.shape[1]:
                self.resize(path, rows)
            elif self.calls:  # A part may have pointed our records at an array of its own.
                self.bind(path, array)
        while states:
            self.absorb(*states.popitem())

    def absorb(self, first: int, state: dict[str, np.ndarray]) -> None:
        """Move over as much of one part's `state()` as fits. Threads may do so at the same time."""
        for path in list(state):
            place = slice(first, first + len(state[path]))
            if path not in self.arrays:
                self.records[path][place] = state.pop(path)
            elif state[path].shape[1] <= self.arrays[path].shape[1]:
                values = state.pop(path)
                if not np.may_share_memory(values, self.arrays[path]):
                    self.arrays[path][place, : values.shape[1]] = values

    def state(self) -> dict[str, np.ndarray]:
        """All that the runs can change, by path, each with a first axis of runs."""
        own = {path: array for path, array in self.arrays.items() if array.flags.writeable}
        return {path: self.records[path] for path in self.layout.inside} | own

    def misfit(self, state: dict[str, np.ndarray]) -> str | None:
        """The path at which a `state()` differs in kind from ours, if there is one."""
        ours = self.state()
        if unmatched := ours.keys() ^ state.keys():
            return min(unmatched)
        for path, array in ours.items():
            theirs = state[path]
            axis = 2 if self._grows(path) else 1
            kinds = [(side.dtype, side.ndim, len(side), side.shape[axis:]) for side in (array, theirs)]
            if kinds[0] != kinds[1]:
                return path
        return None

    def restore(self, state: dict[str, np.ndarray]) -> None:
        """Go on from a copy of a `state()` that fits."""
        for path, values in state.items():
            if path not in self.arrays:
                self.records[path] = values
            elif self._grows(path):
                self.bind(path, _aligned_copy(values))
            else:
                self.arrays[path][...] = values

    def _grows(self, path: str) -> bool:
        return path in self.arrays and len(self.layout.arrays[path]) == 0

    def __reduce__(self) -> Any:
        raise TypeError(
            "a batch holds addresses in memory, so it cannot be copied or pickled: copy its state()"
        )

    def __len__(self) -> int:
        return len(self.runs)

    def __getitem__(self, index: int) -> C:
        return cast(C, self.view(self.layout.template, int(index)))

    @property
    def all(self) -> C:
        return cast(C, self.view(self.layout.template))

    def view(self, component: Component, index: int | slice = slice(None)) -> Any:
        """A stand-in for one of the template's components, whose attributes are those of the given runs."""
        return _View(self, component, index)


class _View:
    def __init__(self, batch: Batch[Any], component: Component, index: int | slice) -> None:
        vars(self)["_place"] = batch, component, index, batch.layout.prefixes[id(component)]

    def __getattr__(self, name: str) -> Any:
        batch, component, index, prefix = self._place
        path = prefix + name
        if path in batch.arrays:
            return batch.arrays[path][index]
        if path in batch.layout.inside:
            value = batch.records[path][index]
            return value.item() if path in batch.layout.plain and isinstance(index, int) else value
        if name not in vars(component):
            found = inspect.getattr_static(type(component), name)
            return found.__get__(self) if hasattr(found, "__get__") else found
        value = getattr(component, name)
        if isinstance(value, Component):
            return _View(batch, value, index)
        if isinstance(value, PythonCall):
            return batch.calls[path, index]
        return value.value if isinstance(value, Fixed) else value

    def __setattr__(self, name: str, value: Any) -> None:
        batch, _, index, prefix = self._place
        path = prefix + name
        if not is_own(type(self._place[1])) and isinstance(index, int):
            refuse_loss(name, getattr(self, name, None), value)
        if path in batch.arrays:
            batch.arrays[path][index] = value
        elif path in batch.layout.inside:
            batch.records[path][index] = value
        elif isinstance(getattr(self._place[1], name, None), PythonCall):
            batch.calls[path, index] = value  # This reference keeps the address valid.
            batch.records[path][index] = id(value)
        else:
            raise AttributeError(f"self.{name} cannot change: set it to a number or an array in __init__")


def cell(run: Any, name: str) -> np.ndarray:
    """The memory of one run's scalar or vector, as an array: the quick way for Python to reach it."""
    batch, _, index, prefix = run._place
    return batch.records[prefix + name][index : index + 1].reshape(-1)


def one_run(runs: Any, index: int) -> Any:
    """In `prepare`, the view of a single run."""
    batch, component, _, _ = runs._place
    return batch.view(component, index)
