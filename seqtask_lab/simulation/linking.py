"""Calling one `@entry` from another by its address.

Numba optimises a direct callee again inside each caller, which would double the compilation of every agent.
The callee must return a bool.
"""

from collections.abc import Callable
from typing import Any

import numba
from numba.core import cgutils
from numba.extending import intrinsic

from seqtask_envs.compiled import compilation


def address(function: Callable[..., bool], *example: Any) -> Any:
    """Where an `entry`'s machine code lies, for `call_at` with arguments typed like `example`."""
    if numba.config.DISABLE_JIT:
        return function
    compiled = compilation(function, example)
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


@intrinsic  # type: ignore[untyped-decorator]
def _jump(typing: Any, target: Any, arguments: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convention, kinds = context.call_conv, arguments.types
        callee = builder.inttoptr(values[0], convention.get_function_type(numba.boolean, kinds).as_pointer())
        status, answer = convention.call_function(
            builder, callee, numba.boolean, kinds, cgutils.unpack_tuple(builder, values[1])
        )
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return answer

    return numba.boolean(target, arguments), generate


call_at: Callable[[Any, tuple[Any, ...]], bool] = (
    (lambda target, arguments: target(*arguments)) if numba.config.DISABLE_JIT else _jump
)
