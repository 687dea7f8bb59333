from ._hidden import hidden as hidden
from ._purity import purity as purity
from ._relabel import relabel as relabel
from .choices import CHOICES as CHOICES
from .verdicts import interval as interval
from .verdicts import percent as percent
from .verdicts import relabeled as relabeled
