"""Local workers that each see one card."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from typing import Any

from distributed import Nanny

from cellsieve.errors import InputError, ResourceError, count

Gpus = bool | int | Sequence[int]


def visible_cards() -> list[str]:
    """Name the cards that this process may use, as `CUDA_VISIBLE_DEVICES` would."""
    if (allowed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        names = [name.strip() for name in allowed.split(",")]
        # CUDA ignores everything from the first entry that names no card.
        return names[: next((i for i, n in enumerate(names) if n in ("", "-1")), len(names))]
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True, check=False)
    return answer.stdout.split() if answer.returncode == 0 else []


def choose_cards(gpus: Gpus | None) -> list[str]:
    """Resolve `gpus`: True for all visible cards, a number of them, or their positions."""
    if not gpus:
        return []
    visible = visible_cards()
    if gpus is True:
        gpus = max(1, len(visible))
    wanted = list(range(gpus)) if isinstance(gpus, int) else list(gpus)
    if not wanted or not all(isinstance(position, int) and position >= 0 for position in wanted):
        raise InputError(f"gpus must be True, a number, or a list such as [0, 2], not {gpus!r}.")
    if max(wanted) >= len(visible):
        raise ResourceError(
            f"This needs {count(max(wanted) + 1, 'GPU')}, but {len(visible)} can be seen. Check "
            "nvidia-smi and CUDA_VISIBLE_DEVICES, or leave out gpus to use the CPU."
        )
    return [visible[position] for position in dict.fromkeys(wanted)]


class CardNanny(Nanny):
    """Worker `i` sees card `i` alone, and further workers see none."""

    def __init__(self, *args: Any, cards: list[str], name: int, **options: Any) -> None:
        card = cards[name] if name < len(cards) else ""
        options |= {"name": name, "env": {"CUDA_VISIBLE_DEVICES": card}}
        super().__init__(*args, **options)
