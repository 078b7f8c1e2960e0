"""Compile a function for the sole purpose of being inlined into a kernel.

Numba would optimise each function and generate its machine code, and then do both again in every caller. Here
only the kernel is optimised, which is several times quicker, and lets constants reach loops before they are
vectorised. The package's own functions also go without reference counts and negative-index checks.
"""

import inspect
from collections.abc import Callable
from typing import Any

from numba.core import compiler, ir, types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_machinery import register_pass
from numba.core.errors import TypingError
from numba.core.registry import cpu_target
from numba.core.typed_passes import NopythonTypeInference
from numba.core.typing import fold_arguments
from numba.core.typing.templates import AbstractTemplate

from tdlab.compiler.foreign import is_own


class _UnoptimisedLibrary(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _unsigned(index: Any) -> Any:
    if isinstance(index, types.BaseTuple):
        return types.BaseTuple.from_types([_unsigned(part) for part in index])
    return types.uintp if isinstance(index, types.Integer) else index


@register_pass(mutates_CFG=True, analysis_only=False)
class _TypeInference(NopythonTypeInference):
    _name = "tdlab_type_inference"

    def run_pass(self, state: Any) -> bool:
        counts_references = state.targetctx.enable_nrt
        state.targetctx.enable_nrt = True  # Or Numba refuses to return a view of an array.
        super().run_pass(state)
        state.targetctx.enable_nrt = counts_references
        for node, signature in list(state.calltypes.items()):
            if isinstance(node, ir.SetAttr):
                _refuse_rounding(node, signature.args[1], state.typemap[node.value.name])
            is_index = isinstance(node, ir.SetItem) or (isinstance(node, ir.Expr) and node.op == "getitem")
            if is_index and not counts_references and isinstance(signature.args[0], types.Array):
                array, index, *value = signature.args
                del state.calltypes[node]
                state.calltypes[node] = signature.replace(args=(array, _unsigned(index), *value))
        return True


def _refuse_rounding(node: ir.SetAttr, held: Any, given: Any) -> None:
    order = [types.Boolean, types.Integer, types.Float]
    ranks = [next((k for k, kind in enumerate(order) if isinstance(t, kind)), None) for t in (held, given)]
    if ranks[0] is not None and ranks[1] is not None and ranks[1] > ranks[0]:
        example = ["False", "0", "0.0"][ranks[1]]
        raise TypingError(f"self.{node.attr} would be rounded: start it as, say, {example}", loc=node.loc)


class _Pipeline(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.passes = [
            (_TypeInference if p is NopythonTypeInference else p, name) for p, name in passes.passes
        ]
        passes.finalize()
        return [passes]


_signatures: dict[tuple[Any, ...], Any] = {}


def _compile(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.forceinline, flags.error_model = not hasattr(function, "is_outlined"), "numpy"
    flags.nrt = flags.boundscheck = not is_own(function)
    typing, target = cpu_target.typing_context, cpu_target.target_context
    library = _UnoptimisedLibrary(target.codegen(), function.__qualname__)
    compiled = compiler.compile_extra(
        typing, target, function, arguments, None, flags, {}, library, _Pipeline
    )
    if not flags.forceinline:
        library.get_function(compiled.fndesc.llvm_func_name).add_function_attribute("noinline")
    target.insert_user_function(function, compiled.fndesc, [library])
    return compiled.signature.replace(pysig=inspect.signature(function))


def call_template(function: Callable[..., Any], owner: Any = None) -> type:
    """Numba's description of a call to `function`, as a method of the type `owner` if that is given."""

    class Call(AbstractTemplate):
        key = staticmethod(function)

        def generic(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            arguments = fold_arguments(
                inspect.signature(function),
                args if owner is None else (owner, *args),
                keywords,
                lambda _, __, given: types.unliteral(given),
                lambda _, __, default: self.context.resolve_value_type(default),
                None,
            )
            if (function, arguments) not in _signatures:
                _signatures[function, arguments] = _compile(function, arguments)
            signature = _signatures[function, arguments]
            return signature if owner is None else signature.as_method()

    return Call
