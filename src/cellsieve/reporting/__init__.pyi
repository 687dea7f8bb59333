from ._export import export as export
from ._report import report as report
from .calls import Cohort as Cohort
from .calls import Script as Script
from .calls import Variable as Variable
from .reruns import add_rerun as add_rerun
from .reruns import arguments_of as arguments_of
