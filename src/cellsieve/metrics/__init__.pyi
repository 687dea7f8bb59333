from .comparing import compare as compare
from .evaluating import evaluate as evaluate
from .verdicts import Evaluation as Evaluation
