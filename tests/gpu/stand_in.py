"""A strict stand-in for CuPy, on NumPy.

As CuPy's do, its arrays refuse to mix with host arrays or to become one unasked. It runs the real
CUDA source, models cuBLAS on raw pointers, and counts memory. It knows nothing of streams or speed.
"""

import ctypes
import operator
import sys
import weakref
from contextlib import nullcontext
from functools import partial
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
from scipy import sparse

from cellsieve.compute import gpu_works
from tests.gpu.emulation import can_compile, compiled

HAS_CARD = gpu_works()
_TYPES = {0: np.dtype("f4"), 2: np.dtype("f2")}
_ALIVE = weakref.WeakValueDictionary()


def unwrapped(value, *, allow_host=False):
    if isinstance(value, Array | CsrMatrix):
        return value.held
    if isinstance(value, list | tuple):
        return type(value)(unwrapped(each, allow_host=allow_host) for each in value)
    if sparse.issparse(value) or (isinstance(value, np.ndarray) and not allow_host):
        raise TypeError(f"Unsupported type {type(value)}")
    return value


def wrapped(value):
    if isinstance(value, tuple):
        return tuple(map(wrapped, value))
    if sparse.issparse(value):
        return CsrMatrix(value)
    return Array(np.asarray(value)) if isinstance(value, np.ndarray | np.generic) else value


def lifted(function):
    def call(*arguments, **options):
        options = {name: unwrapped(value) for name, value in options.items()}
        return wrapped(function(*unwrapped(arguments), **options))

    return call


class Array:
    __module__, __array_ufunc__ = "cupy", None

    def __init__(self, held):
        self.held = held
        if held.base is None:
            _ALIVE[id(held)] = held

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __len__(self):
        return len(self.held)

    def __bool__(self):
        return bool(self.held)

    def __getitem__(self, index):
        return wrapped(self.held[unwrapped(index, allow_host=True)])

    def __setitem__(self, index, value):
        self.held[unwrapped(index, allow_host=True)] = unwrapped(value)

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        value = getattr(self.held, name)
        return lifted(value) if callable(value) else wrapped(value)

    @property
    def data(self):
        return SimpleNamespace(ptr=self.held.ctypes.data)

    def get(self):
        return self.held.copy()


_ARITHMETIC = ("add", "sub", "mul", "truediv")
for _name in (
    *_ARITHMETIC,
    "matmul",
    "pow",
    "and",
    "or",
    "lt",
    "le",
    "gt",
    "ge",
    "eq",
    "ne",
    "neg",
):
    setattr(Array, f"__{_name}__", lifted(getattr(operator, f"__{_name}__")))
for _name in _ARITHMETIC:
    setattr(Array, f"__i{_name}__", lifted(getattr(operator, f"i{_name}")))
    setattr(Array, f"__r{_name}__", lifted(lambda a, b, name=_name: getattr(operator, name)(b, a)))


class CsrMatrix:
    __module__ = "cupyx.scipy.sparse._csr"

    def __init__(self, held):
        if held.dtype.char not in "?fdFD":
            raise ValueError(f"cupyx.scipy.sparse does not support {held.dtype}")
        self.held = held

    def __getattr__(self, name):
        if name in ("toarray", "astype"):
            return lifted(getattr(self.held, name))
        if name not in ("shape", "data", "indices", "T"):
            raise AttributeError(name)
        return wrapped(getattr(self.held, name))

    def __getitem__(self, index):
        return wrapped(self.held[unwrapped(index, allow_host=True)])

    __matmul__ = lifted(operator.matmul)

    def get(self):
        return self.held.copy()


def gemm_ex(_, op_a, op_b, m, n, k, alpha, *rest):
    """cuBLAS's contract: column-major matrices with leading dimensions, summed in float32."""
    a, b, beta, c, (compute, _) = rest[:3], rest[3:6], rest[6], rest[7:10], rest[10:]
    assert (op_a, op_b, compute, c[1]) == (0, 0, 68, 0)
    assert a[1] == b[1]

    def matrix(pointer, code, leading, n_rows, n_columns):
        assert leading >= n_rows
        memory = (ctypes.c_char * (leading * n_columns * _TYPES[code].itemsize)).from_address(
            pointer
        )
        return np.frombuffer(memory, _TYPES[code]).reshape((leading, -1), order="F")[:n_rows]

    alpha, beta = (ctypes.c_float.from_address(each).value for each in (alpha, beta))
    product = matrix(*a, m, k).astype(np.float32) @ matrix(*b, k, n).astype(np.float32)
    result = matrix(*c, m, n)
    result[:] = alpha * product + beta * result


class Card:
    """What a test sets about the card, and what it learns of its use."""

    def __init__(self):
        self.capacity, self.largest_tile = 10**10, np.inf
        #: Each launch's precision and shape, the rows of each upload, and each look at the memory.
        self.launches, self.uploads, self.sparse_uploads, self.used_bytes = [], [], [], []

    def install(self, monkeypatch):
        cupy = ModuleType("cupy")
        cupy.__spec__, cupy.__getattr__ = ModuleSpec("cupy", None), _numpy_function
        cupy.ndarray, cupy.asarray = Array, self._upload
        cupy.RawKernel = lambda source, _: partial(self._launch, source)
        cupy.linalg = SimpleNamespace(inv=lifted(np.linalg.inv))
        cupy.get_default_memory_pool = lambda: SimpleNamespace(free_all_blocks=lambda: None)
        cupy.cuda = SimpleNamespace(
            Stream=lambda non_blocking: nullcontext(),
            get_cublas_handle=lambda: 0,
            get_current_stream=lambda: SimpleNamespace(synchronize=lambda: None),
            runtime=SimpleNamespace(memGetInfo=self._memory, CUDA_R_32F=0, CUDA_R_16F=2),
            cublas=SimpleNamespace(
                gemmEx=gemm_ex, CUBLAS_OP_N=0, CUBLAS_COMPUTE_32F=68, CUBLAS_GEMM_DEFAULT=-1
            ),
        )
        monkeypatch.setitem(sys.modules, "cupy", cupy)
        monkeypatch.setitem(
            sys.modules, "cupyx.scipy.sparse", SimpleNamespace(csr_matrix=self._csr)
        )
        _ALIVE.clear()

    def _upload(self, array):
        if isinstance(array, Array):
            return array
        self.uploads.append(np.shape(array))
        return Array(np.array(array))

    def _csr(self, matrix):
        self.sparse_uploads.append(matrix.shape[0])
        return CsrMatrix(matrix.copy())

    def _memory(self):
        self.used_bytes.append(sum(array.nbytes for array in list(_ALIVE.values())))
        return self.capacity - self.used_bytes[-1], self.capacity

    def _launch(self, source, grid, _, arguments):
        real = "d" if "#define REAL double" in source else "f"
        arrays, numbers = unwrapped(arguments[:7]), arguments[7:]
        assert "".join(each.dtype.char for each in (*arrays[:6], *numbers)) == (
            f"{real}{real}l{real}dfliiiiii"
        )
        assert all(array.flags.c_contiguous for array in arrays)
        if arrays[6].size > self.largest_tile:
            raise MemoryError
        self.launches.append((real, *arrays[6].shape))
        pointers = [ctypes.c_void_p(array.ctypes.data) for array in arrays]
        numbers = [np.ctypeslib.as_ctypes_type(each.dtype)(each) for each in numbers]
        compiled(source).launch(grid[0], *pointers, *numbers)


def _numpy_function(name):
    if name.startswith("_"):
        raise AttributeError(name)
    return lifted(getattr(np, name))


@pytest.fixture
def stand_in(monkeypatch):
    """Make `device="gpu"` run on the stand-in, in this process."""
    if not can_compile():
        pytest.skip("needs g++ 12 or later")
    card = Card()
    card.install(monkeypatch)
    return card


@pytest.fixture
def gpu(request):
    """The card of this machine, or the stand-in."""
    if not HAS_CARD:
        request.getfixturevalue("stand_in")


@pytest.fixture(params=["cpu", "gpu"])
def device(request):
    """Each device. A test must give the same answer on both."""
    if request.param == "gpu":
        request.getfixturevalue("gpu")
    return request.param
