"""Every call to CUDA that the tile loop makes."""

from contextlib import AbstractContextManager
from importlib import import_module
from importlib.resources import files
from typing import Any

import numpy as np

from ..compute import to_device, to_host

ROWS_IN_A_BLOCK = 8
THREADS_IN_A_BLOCK = 128


def kernel_source(real: str) -> str:
    """Return the fused kernel's CUDA source, with distances in "float" or "double"."""
    macros = {"ROWS": ROWS_IN_A_BLOCK, "THREADS": THREADS_IN_A_BLOCK, "REAL": real}
    body = (files(__package__) / "tile_weights.cu").read_text()
    return "".join(f"#define {name} {value}\n" for name, value in macros.items()) + body


class CudaDevice:
    """This process's GPU. Running out of its memory raises `MemoryError`."""

    def __init__(self) -> None:
        self.xp: Any = import_module("cupy")
        self._kernels = {
            np.dtype(dtype): self.xp.RawKernel(kernel_source(real), "tile_weights")
            for dtype, real in ((np.float32, "float"), (np.float64, "double"))
        }
        self._copy_stream = self.xp.cuda.Stream(non_blocking=True)

    def free_bytes(self) -> int:
        self.xp.get_default_memory_pool().free_all_blocks()
        return int(self.xp.cuda.runtime.memGetInfo()[0])

    def upload(self, array: Any) -> Any:
        return to_device(array, "gpu")

    def download(self, array: Any) -> Any:
        return to_host(array)

    def copying(self) -> AbstractContextManager[Any]:
        """Put this thread's work on a second stream, which runs beside the computing."""
        stream: AbstractContextManager[Any] = self._copy_stream
        return stream

    def wait(self) -> None:
        """Block until this thread's stream is idle."""
        self.xp.cuda.get_current_stream().synchronize()

    def launch(self, n_rows: int, arguments: tuple[Any, ...]) -> None:
        """Start `tile_weights` on `n_rows` rows, in the precision of the first argument."""
        kernel = self._kernels[arguments[0].dtype]
        kernel((-(-n_rows // ROWS_IN_A_BLOCK),), (THREADS_IN_A_BLOCK,), arguments)

    def add_product(self, sums: Any, weights: Any, values: Any) -> None:
        """`sums += weights @ values` in float32, on tensor cores for half-precision factors."""
        cuda, cublas = self.xp.cuda, self.xp.cuda.cublas
        single = cuda.runtime.CUDA_R_32F
        factor = cuda.runtime.CUDA_R_16F if values.dtype == np.float16 else single
        (n_rows, n_targets), n_genes = weights.shape, values.shape[1]
        one = np.ones(1, np.float32)
        # CuPy's own product would round the result to half precision. cuBLAS is column-major, so
        # this is sumsᵀ += valuesᵀ weightsᵀ.
        cublas.gemmEx(
            cuda.get_cublas_handle(),
            *(cublas.CUBLAS_OP_N, cublas.CUBLAS_OP_N),
            *(n_genes, n_rows, n_targets),
            one.ctypes.data,
            *(values.data.ptr, factor, n_genes),
            *(weights.data.ptr, factor, n_targets),
            one.ctypes.data,
            *(sums.data.ptr, single, n_genes),
            cublas.CUBLAS_COMPUTE_32F,
            cublas.CUBLAS_GEMM_DEFAULT,
        )
