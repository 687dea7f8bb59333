"""A stand-in for the card: NumPy arrays, and the real CUDA source compiled as C++.

Each thread of a block is a real thread, and `__syncthreads` a real barrier. Half-precision factors
are multiplied with float32 accumulation, as tensor cores do.
"""

import ctypes
import subprocess
from contextlib import nullcontext

import numpy as np

from cellsieve.gpu.cuda import ROWS_IN_A_BLOCK, kernel_source

PRELUDE = """
#include <barrier>
#include <cmath>
#include <cstring>
#include <thread>
#include <vector>
#define __device__
#define __global__
#define __shared__ static
static thread_local struct { int x; } threadIdx, blockIdx;
static std::barrier<>* barrier;
static void __syncthreads() { barrier->arrive_and_wait(); }
static unsigned short to_half(float value) {
    _Float16 half = value; unsigned short bits; std::memcpy(&bits, &half, 2); return bits;
}
static float from_half(unsigned short bits) {
    _Float16 half; std::memcpy(&half, &bits, 2); return half;
}
"""
LAUNCHER = """
extern "C" void launch(int n_blocks, double* a, double* b, long long* c, double* d, double* e,
                       float* f, void* g, long long h, int i, int j, int k, int l, int m, int n) {
    std::barrier<> all(THREADS);
    barrier = &all;
    std::vector<std::jthread> threads;
    for (int thread = 0; thread < THREADS; thread++) threads.emplace_back([=] {
        threadIdx.x = thread;
        for (blockIdx.x = 0; blockIdx.x < n_blocks; blockIdx.x++)
            tile_weights(a, b, c, d, e, f, g, h, i, j, k, l, m, n);
    });
}
"""


def compile_kernel(folder):
    """Return the compiled kernel, or None where there is no compiler for it."""
    (folder / "prelude.cpp").write_text(PRELUDE)
    (folder / "kernel.cpp").write_text(PRELUDE + kernel_source(threads=4) + LAUNCHER)
    compiler = ["g++", "-std=c++20", "-O1", "-shared", "-fPIC", "-pthread"]
    try:
        subprocess.run([*compiler, "-fsyntax-only", "prelude.cpp"], cwd=folder, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    subprocess.run([*compiler, "kernel.cpp", "-o", "kernel.so"], cwd=folder, check=True)
    return ctypes.CDLL(str(folder / "kernel.so"))


class EmulatedCard:
    xp = np

    def __init__(self, library):
        self.library = library
        self.free = 10**10
        self.largest_tile = np.inf
        self.tiles, self.uploads = [], []

    def free_bytes(self):
        return self.free

    def upload(self, array):
        self.uploads.append(array)
        return array.copy()

    def download(self, array):
        return array

    def copying(self):
        return nullcontext()

    def wait(self):
        pass

    def launch(self, n_rows, arguments):
        weights = arguments[6]
        if weights.size > self.largest_tile:
            raise MemoryError
        self.tiles.append(weights.shape)
        assert all(array.flags.c_contiguous for array in arguments[:7])
        pointers = [ctypes.c_void_p(array.ctypes.data) for array in arguments[:7]]
        numbers = [np.ctypeslib.as_ctypes_type(each.dtype)(each) for each in arguments[7:]]
        self.library.launch(-(-n_rows // ROWS_IN_A_BLOCK), *pointers, *numbers)

    def add_product(self, sums, weights, values):
        assert weights.dtype == values.dtype
        sums += weights.astype(np.float32) @ values.astype(np.float32)
