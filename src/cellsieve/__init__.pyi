from . import datasets as datasets
from . import errors as errors
from . import files as files
from . import genes as genes
from . import kernels as kernels
from . import labeling as labeling
from . import metrics as metrics
from . import plot as plot
from .compute import Monitor as Monitor
from .compute import Threads as Threads
from .errors import Cancelled as Cancelled
from .errors import CellsieveError as CellsieveError
from .errors import InputError as InputError
from .errors import ResourceError as ResourceError
from .errors import StoreError as StoreError
from .files import convert as convert
from .files import read as read
from .filtering import pca as pca
from .filtering import residuals as residuals
from .filtering import sift as sift
from .genes import markers as markers
from .labeling import hidden as hidden
from .labeling import purity as purity
from .metrics import compare as compare
from .metrics import evaluate as evaluate
from .results import remove as remove

__version__: str
