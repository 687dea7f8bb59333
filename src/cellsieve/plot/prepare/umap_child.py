"""Lay out a neighbour graph by UMAP. Run as a program: arrays come in and go out on pipes.

igraph holds Python's lock while it works and cannot be interrupted, so in the notebook's own
process it would freeze every widget.
"""

import io
import random
import sys

import numpy as np

EPOCHS = 150
MIN_DIST = 0.5


def main() -> None:
    """Read `neighbors`, `distances` and `start`, and write the layout."""
    sys.modules["matplotlib"] = None  # type: ignore[assignment]  # igraph would import it to draw.
    import igraph

    given = np.load(io.BytesIO(sys.stdin.buffer.read()))
    n_cells, k = given["neighbors"].shape
    edges = np.column_stack([np.repeat(np.arange(n_cells), k), given["neighbors"].ravel()])
    random.seed(0)  # igraph draws from this generator.
    layout = igraph.Graph(n_cells, edges.tolist(), directed=True).layout_umap(
        dist=given["distances"].ravel().tolist(),
        seed=given["start"].tolist(),
        epochs=EPOCHS,
        min_dist=MIN_DIST,
    )
    sys.stdout.buffer.write(np.array(layout.coords, dtype=np.float32).tobytes())


if __name__ == "__main__":
    main()
