"""Where each attribute of a tree of components lies in a run's record."""

import hashlib
from typing import Any, Literal, NamedTuple

import numpy as np

from tdlab.compiler.component import Component, Each, Fixed
from tdlab.compiler.foreign import PythonCall, identity, is_own

CACHE_LINE = 64
Storage = Literal["constant", "scalar", "vector", "array", "shared", "call", "child", "link"]


class Member(NamedTuple):
    """One attribute. A record holds a scalar or a vector itself, and the address and shape of an array."""

    storage: Storage
    offset: int = 0  # From its component's start; for a link, from the record's start.
    dtype: str = ""
    shape: tuple[int | None, ...] = ()  # None: known only at run time.
    value: Any = None  # A constant's value, or the `Plan` of a child or link.


class Plan(NamedTuple):
    """All that the compiled code of a component depends on."""

    cls: type
    members: dict[str, Member]
    digest: str
    cacheable: bool

    def __repr__(self) -> str:
        return self.digest


class Layout:
    """The record of one run. Attributes are named by paths such as "agent.Q.w"."""

    def __init__(self, template: Component) -> None:
        self.template = template
        self.components: dict[str, Component] = {}
        self.prefixes: dict[int, str] = {}  # Of the paths of each component's attributes, by its id.
        self.inside: dict[str, Any] = {}  # First values of what the record holds itself.
        self.arrays: dict[str, Any] = {}  # Those of which each run has its own.
        self.shared: dict[str, np.ndarray] = {}
        self._placed: dict[int, tuple[int, Plan]] = {}
        self._fields: dict[str, tuple[np.dtype, int]] = {}
        self._size = 0
        self.plan = self._place(template, "")
        size = max(1, -(-self._size // CACHE_LINE)) * CACHE_LINE
        formats, offsets = ([field[k] for field in self._fields.values()] for k in (0, 1))
        self.dtype = np.dtype(  # type: ignore[call-overload]
            {"names": list(self._fields), "formats": formats, "offsets": offsets, "itemsize": size}
        )

    @property
    def bytes_per_run(self) -> int:
        arrays = (array for array in self.arrays.values() if not isinstance(array, Each))
        return self.dtype.itemsize + sum(array.nbytes for array in arrays)

    def _place(self, component: Component, prefix: str) -> Plan:
        start, cls = self._size, type(component)
        self.components[prefix], self.prefixes[id(component)] = component, prefix
        members = {}
        for name, value in vars(component).items():
            if member := self._member(prefix + name, value, start):
                members[name] = member
        digest = hashlib.sha256(repr((identity(cls), members)).encode()).hexdigest()[:20]
        parts = [member.value for member in members.values() if isinstance(member.value, Plan)]
        plan = Plan(cls, members, digest, is_own(cls) and all(part.cacheable for part in parts))
        self._placed[id(component)] = start, plan
        return plan

    def _member(self, path: str, value: Any, start: int) -> Member | None:
        offset = self._size - start
        if isinstance(value, Component):
            if id(value) in self._placed:
                position, plan = self._placed[id(value)]
                return Member("link", position, value=plan)
            return Member("child", offset, value=self._place(value, path + "."))
        if isinstance(value, PythonCall):
            self._reserve(path, np.int64)
            return Member("call", offset)
        is_fixed = isinstance(value, Fixed)
        value = value.value if is_fixed else value
        if isinstance(value, np.ndarray | Each):
            return self._array_member(path, value, offset, is_fixed)
        if not isinstance(value, bool | int | float | np.number | np.bool_):
            return None
        dtype = np.asarray(value).dtype
        if is_fixed:
            return Member("constant", dtype=dtype.name, value=np.asarray(value).item())
        self._reserve(path, dtype)
        self.inside[path] = value
        return Member("scalar", offset, dtype.name)

    def _array_member(self, path: str, value: np.ndarray | Each, offset: int, is_fixed: bool) -> Member:
        array: np.ndarray = value.rows[0] if isinstance(value, Each) else value
        is_shared = array is value and not array.flags.writeable
        if is_fixed and array is value and array.ndim == 1:
            if is_shared:
                return Member("constant", 0, array.dtype.name, array.shape, tuple(array.tolist()))
            self._reserve(path, (array.dtype, array.shape))
            self.inside[path] = array
            return Member("vector", offset, array.dtype.name, array.shape)
        self._reserve(path, (np.int64, (1 + array.ndim,)))
        if is_shared:
            self.shared[path] = np.ascontiguousarray(array)
        else:
            self.arrays[path] = value
        shape = (None,) * (array.ndim - 1) + (array.shape[-1] if is_fixed else None,)
        return Member("shared" if is_shared else "array", offset, array.dtype.name, shape)

    def _reserve(self, path: str, kind: Any) -> None:
        dtype = np.dtype(kind)
        self._fields[path] = dtype, self._size
        self._size += -(-dtype.itemsize // 8) * 8
