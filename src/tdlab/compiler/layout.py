"""Where each attribute of a tree of components lies in a run's record."""

import functools
import hashlib
import inspect
from typing import Any, Literal, NamedTuple

import numpy as np

from tdlab.compiler.component import Component, Each, Fixed
from tdlab.compiler.foreign import PythonCall, class_attributes, identity, is_own
from tdlab.compiler.plain import is_number, storable, tuple_dtype
from tdlab.compiler.snapshots import UsersFunction, methods_now, snapshot

CACHE_LINE = 64
Storage = Literal[
    "constant", "scalar", "tuple", "vector", "array", "shared", "call", "function", "word", "child", "link"
]


class Member(NamedTuple):
    """One attribute. A record holds a scalar or a vector itself, and the address and shape of an array."""

    storage: Storage
    offset: int = 0  # From its component's start; for a link, from the record's start.
    dtype: str = ""
    shape: tuple[int | None, ...] = ()  # None: known only at run time.
    value: Any = (
        None  # A constant's value, a tuple's dtype, a function, a word, or the `Plan` of a child or link.
    )


class Plan(NamedTuple):
    """All that the compiled code of a component depends on."""

    cls: type
    members: dict[str, Member]
    digest: str
    cacheable: bool
    methods: dict[str, Any]  # Those that a user wrote, as they were when the runs were laid out.
    serves_users: bool  # Whether users' code holds this component, and so may pass it any index.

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
        self.plain: set[str] = set()  # Users' numbers and tuples, which Python reads as its own.
        self._placed: dict[int, tuple[int, Plan]] = {}
        self._fields: dict[str, tuple[np.dtype, int]] = {}
        self._size = 0
        self.plan = self._place(template, "", False)
        size = max(1, -(-self._size // CACHE_LINE)) * CACHE_LINE
        formats, offsets = ([field[k] for field in self._fields.values()] for k in (0, 1))
        self.dtype = np.dtype(  # type: ignore[call-overload]
            {"names": list(self._fields), "formats": formats, "offsets": offsets, "itemsize": size}
        )

    @property
    def bytes_per_run(self) -> int:
        arrays = (array for array in self.arrays.values() if not isinstance(array, Each))
        return self.dtype.itemsize + sum(array.nbytes for array in arrays)

    def _place(self, component: Component, prefix: str, serves_users: bool) -> Plan:
        start, cls, is_users = self._size, type(component), not is_own(type(component))
        self.components[prefix], self.prefixes[id(component)] = component, prefix
        serves_users |= is_users
        members = {}
        for name, value in (_users_attributes(component) if is_users else vars(component)).items():
            if isinstance(value, Component):
                members[name] = self._part(prefix + name, value, start, serves_users)
            elif member := self._member(prefix + name, value, self._size - start, is_users):
                members[name] = member
        code = identity(cls)
        digest = hashlib.sha256(repr((code, members, serves_users)).encode()).hexdigest()[:20]
        cacheable = not is_users and all(getattr(m.value, "cacheable", True) for m in members.values())
        plan = Plan(cls, members, digest, cacheable, methods_now(cls) if is_users else {}, serves_users)
        self._placed[id(component)] = start, plan
        return plan

    def _part(self, path: str, component: Component, start: int, serves_users: bool) -> Member:
        if id(component) in self._placed:
            position, plan = self._placed[id(component)]
            return Member("link", position, value=plan)
        return Member("child", self._size - start, value=self._place(component, path + ".", serves_users))

    def _member(self, path: str, value: Any, offset: int, is_users: bool) -> Member | None:
        if isinstance(value, PythonCall):
            self._reserve(path, np.int64)
            return Member("call", offset)
        if isinstance(value, UsersFunction):
            return Member("function", value=snapshot(value.function))
        if is_users and (value is None or isinstance(value, str)):
            return Member("word", value=value)
        if is_users and (fields := tuple_dtype(value)):
            self._reserve(path, fields)
            self.inside[path] = value
            self.plain.add(path)
            return Member("tuple", offset, value=fields)
        if is_users and type(value) in (bool, int, float):
            self.plain.add(path)
        is_fixed = isinstance(value, Fixed)
        value = value.value if is_fixed else value
        if isinstance(value, np.ndarray | Each):
            return self._array_member(path, value, offset, is_fixed)
        if not is_number(value):
            return None
        dtype = np.asarray(value).dtype
        if is_fixed:
            return Member("constant", dtype=_name(dtype), value=np.asarray(value).item())
        self._reserve(path, dtype)
        self.inside[path] = value
        return Member("scalar", offset, _name(dtype))

    def _array_member(self, path: str, value: np.ndarray | Each, offset: int, is_fixed: bool) -> Member:
        array: np.ndarray = value.rows[0] if isinstance(value, Each) else value
        is_shared = array is value and not array.flags.writeable
        if is_fixed and array is value and array.ndim == 1:
            if is_shared:
                return Member("constant", 0, _name(array.dtype), array.shape, tuple(array.tolist()))
            self._reserve(path, (array.dtype, array.shape))
            self.inside[path] = array
            return Member("vector", offset, _name(array.dtype), array.shape)
        self._reserve(path, (np.int64, (1 + array.ndim,)))
        if is_shared:
            self.shared[path] = np.ascontiguousarray(array)
        else:
            self.arrays[path] = value
        shape = (None,) * (array.ndim - 1) + (array.shape[-1] if is_fixed else None,)
        return Member("shared" if is_shared else "array", offset, _name(array.dtype), shape)

    def _reserve(self, path: str, kind: Any) -> None:
        dtype = np.dtype(kind)
        self._fields[path] = dtype, self._size
        self._size += -(-dtype.itemsize // 8) * 8


@functools.cache
def _name(dtype: np.dtype) -> str:
    return dtype.name  # NumPy works it out in Python, each time.


def _users_attributes(component: Component) -> dict[str, Any]:
    """A user's class may also keep numbers in itself, in lists, and in tuples, and may hold functions."""
    attributes = class_attributes(type(component)) | {
        name: UsersFunction(value) if inspect.isfunction(inspect.unwrap(value)) else value
        for name, value in vars(component).items()
    }
    return {name: storable(value) for name, value in attributes.items()}
