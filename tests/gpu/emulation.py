"""The real CUDA source, compiled as C++.

Each thread of a block is a real thread, and `__syncthreads` a real barrier.
"""

import ctypes
import re
import subprocess
import tempfile
from functools import cache
from pathlib import Path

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
extern "C" void launch(int n_blocks, REAL* a, REAL* b, long long* c, REAL* d, double* e,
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


COMPILER = ["g++", "-std=c++20", "-O1", "-shared", "-fPIC", "-pthread", "-x", "c++", "-"]


@cache
def can_compile():
    """Say whether there is a compiler with C++20's barriers and half precision."""
    try:
        subprocess.run(
            [*COMPILER, "-E"], input=b"#include <barrier>", capture_output=True, check=True
        )
        subprocess.run([*COMPILER, "-fsyntax-only"], input=b"_Float16 half;", check=True)
    except (OSError, subprocess.CalledProcessError):
        return False
    return True


@cache
def compiled(source):
    """Return the library of a kernel, with four threads in a block."""
    source = PRELUDE + re.sub(r"#define THREADS \d+", "#define THREADS 4", source) + LAUNCHER
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder) / "kernel.so"
        subprocess.run([*COMPILER, "-o", library], input=source.encode(), check=True)
        return ctypes.CDLL(str(library))
