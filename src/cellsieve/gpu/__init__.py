"""Inner kernels for NVIDIA cards. CuPy and PyKeOps are imported only when they are used."""
