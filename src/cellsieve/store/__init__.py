"""Cells in, results out: an AnnData or a zarr store behind one interface."""

from .cells import Cells, Data
from .checking import Normalize, Tally, load_expression
from .checkpoints import Checkpoints
from .expression import Expression
from .location import Location
from .opening import open_cells
from .records import FORMAT_VERSION, plain
from .run import Run
from .scratch import Scratch, copy_bytes, copy_rows, temporary_scratch, transpose
from .selection import Mask, cell_mask, find_genes, gene_mask
from .sinks import Sink
from .sources import Matrix, MemorySource, Source, as_source, dense, stack_rows
from .starting import start_run

__all__ = [
    "FORMAT_VERSION",
    "Cells",
    "Checkpoints",
    "Data",
    "Expression",
    "Location",
    "Mask",
    "Matrix",
    "MemorySource",
    "Normalize",
    "Run",
    "Scratch",
    "Sink",
    "Source",
    "Tally",
    "as_source",
    "cell_mask",
    "copy_bytes",
    "copy_rows",
    "dense",
    "find_genes",
    "gene_mask",
    "load_expression",
    "open_cells",
    "plain",
    "stack_rows",
    "start_run",
    "temporary_scratch",
    "transpose",
]
