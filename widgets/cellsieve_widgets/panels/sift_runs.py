"""Whether a run of SiFT removed its signal and kept the biology."""

from ..calls import Script
from .runs import Row, Runs


class SiftRuns(Runs):
    """The runs of `cellsieve.sift`."""

    method = "sift"

    def _outcome(self, key: str) -> str:
        return ""

    def _differences(self, key: str, other: str) -> list[Row]:
        return []

    def _continue_script(self, script: Script, key: str) -> None:
        pass
