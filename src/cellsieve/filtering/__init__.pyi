from ._sift import sift as sift
from .sample import KernelSample as KernelSample
from .sample import kernel_sample as kernel_sample
from .settings import check_kernel as check_kernel
