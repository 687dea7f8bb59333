from ._sift import sift as sift
from .kernel_samples import KernelSample as KernelSample
from .kernel_samples import kernel_sample as kernel_sample
from .sampling import draw_rows as draw_rows
from .sampling import take_rows as take_rows
from .settings import check_kernel as check_kernel
