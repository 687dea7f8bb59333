from tests.gpu.stand_in import gpu, stand_in  # noqa: F401
