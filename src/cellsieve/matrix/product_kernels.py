"""The compiled loops of `products`, apart so that numba is imported only when they are needed.

Dense rows are whole vectors of 16 lanes. A stretch of one row stays in registers while a sparse
row's entries go by; from a plain loop, the compiler would store it after every entry.
"""

from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic


def row_kernel(lanes: int, *, transposed: bool = False) -> Any:
    """Make `add(fixed, row, column, moving, indices, data, start, stop)`, for compiled code.

    With `f = fixed[row, column : column + lanes]`, and `m` those columns of `moving[indices[e]]`,
    it does `f += data[e] * m` for each entry `e`; if `transposed`, `m += data[e] * f`.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        _, row, column, _, _, _, start, stop = arguments
        fixed, moving, indices, data = (
            context.make_array(signature.args[at])(context, builder, arguments[at])
            for at in (0, 3, 4, 5)
        )
        vector, integer = ir.VectorType(ir.FloatType(), lanes), ir.IntType(64)
        everywhere = ir.Constant(ir.VectorType(ir.IntType(32), lanes), None)

        def stretch(array: Any, number: Any) -> Any:
            first = builder.add(builder.mul(number, builder.extract_value(array.shape, 1)), column)
            return builder.bitcast(builder.gep(array.data, [first]), vector.as_pointer())

        def add_to(place: Any, term: Any) -> None:
            total = builder.fadd(builder.load(place, align=4), term, flags=["contract"])
            builder.store(total, place, align=4)

        own = builder.load(stretch(fixed, row), align=4)
        total = cgutils.alloca_once_value(builder, vector(None))  # type: ignore[no-untyped-call]
        with cgutils.for_range_slice(builder, start, stop, integer(1)) as (entry, _):
            index, value = (builder.load(builder.gep(a.data, [entry])) for a in (indices, data))
            other = stretch(moving, builder.zext(index, integer))
            first = builder.insert_element(vector(None), value, ir.IntType(32)(0))
            factor = builder.shuffle_vector(first, vector(None), everywhere)
            values = own if transposed else builder.load(other, align=4)
            add_to(other if transposed else total, builder.fmul(factor, values, flags=["contract"]))
        if not transposed:
            add_to(stretch(fixed, row), builder.load(total))
        return context.get_dummy_value()

    def add(
        _: Any,
        fixed: Any,
        row: Any,
        column: Any,
        moving: Any,
        indices: Any,
        data: Any,
        start: Any,
        stop: Any,
    ) -> Any:
        whole = types.int64
        return types.void(fixed, whole, whole, moving, indices, data, whole, whole), emit

    return intrinsic(add)


# Each addition waits for the last one on its register, so the widest stretch that fits is quickest.
_gather_64, _gather_32, _gather_16 = (row_kernel(lanes) for lanes in (64, 32, 16))
_scatter_64, _scatter_32, _scatter_16 = (row_kernel(n, transposed=True) for n in (64, 32, 16))


@njit(cache=True, nogil=True)
def csr_times(data: Any, indices: Any, indptr: Any, narrow: Any, result: Any) -> None:
    """Add the product to `result`."""
    width = result.shape[1]
    for row in range(len(result)):
        start, stop = indptr[row], indptr[row + 1]
        for column in range(0, width - 63, 64):
            _gather_64(result, row, column, narrow, indices, data, start, stop)
        if width & 32:
            _gather_32(result, row, width & -64, narrow, indices, data, start, stop)
        if width & 16:
            _gather_16(result, row, width - 16, narrow, indices, data, start, stop)


@njit(cache=True, nogil=True)
def csr_transposed_times(data: Any, indices: Any, indptr: Any, narrow: Any, result: Any) -> None:
    """Add the product to `result`."""
    width = result.shape[1]
    for row in range(len(narrow)):
        start, stop = indptr[row], indptr[row + 1]
        for column in range(0, width - 63, 64):
            _scatter_64(narrow, row, column, result, indices, data, start, stop)
        if width & 32:
            _scatter_32(narrow, row, width & -64, result, indices, data, start, stop)
        if width & 16:
            _scatter_16(narrow, row, width - 16, result, indices, data, start, stop)
