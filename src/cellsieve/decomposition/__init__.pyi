from ._pca import Components as Components
from ._pca import pca as pca
from ._varimax import varimax as varimax
from .embedding import embed as embed
from .krylov import leading_eigenvectors as leading_eigenvectors
from .krylov import random_start as random_start
from .scaling import Scaled as Scaled
from .scaling import Scaling as Scaling
