"""`.rds` and `.rda` files, parsed by rdata. Only the parts that are asked for are converted."""

import bz2
import gzip
import lzma
import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from rdata.conversion import convert_char
from rdata.parser import DEFAULT_ALTREP_MAP, RObject, RObjectType, parse_data
from scipy import sparse

from ...compute import Location, check_cancelled, describe_bytes, notify, require_memory
from ...errors import InputError, listing

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_FILE_BYTES = 2 * 10**9
EXPORT_HINT = (
    "In R, write it as .h5ad with anndataR::write_h5ad(x, 'cells.h5ad'), or its counts with "
    "DropletUtils::write10xCounts, and pass that"
)
# The unpacked bytes, the parser's copy of them, and the arrays made from that.
_COPIES = 4
_PIECE_BYTES = 64 << 20
_UNPACKERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZ": bz2.open,
    b"\xfd7": lzma.open,
    b"\x28\xb5": zstd.open,
}
_NULL_SLOT = "\x01NULL\x01"


@dataclass(frozen=True, eq=False)
class RValue:
    """An R object, whose attributes (the slots of an S4 object) are read as `value["name"]`."""

    node: RObject

    @classmethod
    def of(cls, node: RObject) -> "RValue | None":
        """Follow a reference. NULL gives None."""
        node = node.referenced_object or node
        is_null = node.info.type is RObjectType.SYM and _text(node.value) == _NULL_SLOT
        return None if is_null or node.info.type is RObjectType.NILVALUE else cls(node)

    @cached_property
    def attributes(self) -> "dict[str, RValue]":
        return dict(_pairs(self.node.attributes))

    def __getitem__(self, name: str) -> "RValue":
        return self.attributes[name]

    def get(self, *path: str) -> "RValue | None":
        """Return the attribute of an attribute, and so on; None where one is absent."""
        found = self.attributes.get(path[0])
        return found.get(*path[1:]) if found and path[1:] else found

    @cached_property
    def classes(self) -> list[str]:
        return self["class"].texts() if "class" in self.attributes else []

    def texts(self) -> list[Any]:
        """Return a vector of text, with None for NA."""
        if self.node.info.type is not RObjectType.STR:
            return list(map(str, self.node.value))
        return list(map(_text, self.node.value))

    def entries(self) -> "dict[str, RValue]":
        """Return the entries of a list, plain or Bioconductor's, by name or else by number."""
        if "listData" in self.attributes:
            return self["listData"].entries()
        if self.node.info.type is RObjectType.LIST:
            return dict(_pairs(self.node))
        if self.node.info.type is not RObjectType.VEC:
            return {}
        names = self["names"].texts() if "names" in self.attributes else []
        names = names or [""] * len(self.node.value)
        values = zip(names, map(RValue.of, self.node.value), strict=True)
        return {name or str(at + 1): value for at, (name, value) in enumerate(values) if value}

    def matrix(self) -> Any:
        """Return a dense matrix or one of the Matrix package's, as R has it; else None."""
        if {"p", "i", "Dim"} <= self.attributes.keys():
            indices, pointers = self["i"].node.value, self["p"].node.value
            data = self["x"].numbers() if "x" in self.attributes else np.ones(len(indices))
            matrix = sparse.csc_array((data, indices, pointers), tuple(self["Dim"].node.value))
            matrix.check_format(full_check=True)
        elif {"p", "j", "x", "Dim"} <= self.attributes.keys():
            parts = (self["x"].numbers(), self["j"].node.value, self["p"].node.value)
            matrix = sparse.csr_array(parts, tuple(self["Dim"].node.value))
            matrix.check_format(full_check=True)
        elif {"i", "j", "x", "Dim"} <= self.attributes.keys():
            entries = (self["x"].numbers(), (self["i"].node.value, self["j"].node.value))
            matrix = sparse.coo_array(entries, tuple(self["Dim"].node.value)).tocsc()
        elif {"x", "Dim"} <= self.attributes.keys():
            matrix = self["x"].numbers().reshape(self["Dim"].node.value, order="F")
        elif "dim" in self.attributes and isinstance(self.node.value, np.ndarray):
            matrix = self.numbers().reshape(self["dim"].node.value, order="F")
        else:
            return None
        if "uplo" in self.attributes and self.classes[0][1] == "s" and sparse.issparse(matrix):
            # A symmetric matrix stores one triangle.
            matrix = matrix + matrix.T - sparse.diags_array(matrix.diagonal())
        return matrix if matrix.ndim == 2 else None

    def dimnames(self, axis: int) -> list[str] | None:
        """Return the names of a matrix's rows (0) or columns (1), if it has them."""
        both = self.get("Dimnames") or self.get("dimnames")
        names = both and RValue.of(both.node.value[axis])
        return names.texts() if names else None

    def numbers(self) -> Any:
        """Return a vector of numbers, with NaN for NA."""
        values = self.node.value
        if np.ma.is_masked(values):
            return values.astype(np.float64).filled(np.nan)
        # R's NA is a signalling NaN, which NumPy warns of at each cast.
        is_missing = np.isnan(values) if values.dtype.kind == "f" else np.False_
        return np.where(is_missing, np.nan, values) if is_missing.any() else np.asarray(values)

    def column(self) -> Any:
        """Return a vector as a column of a table; None if it is no plain vector."""
        kind, values = self.node.info.type, self.node.value
        if "Rle" in self.classes:
            return pd.Series(self["values"].column()).repeat(self["lengths"].node.value).array
        if kind is RObjectType.STR:
            return pd.Categorical(self.texts())
        if not isinstance(values, np.ndarray) or kind is RObjectType.CPLX:
            return None
        if "levels" in self.attributes:
            levels = pd.Series(self["levels"].texts(), dtype=object)
            codes = np.ma.filled(values, 0) - 1
            return pd.Categorical(
                levels.reindex(codes), levels.dropna().unique(), "ordered" in self.classes
            )
        if kind is RObjectType.LGL and np.ma.is_masked(values):
            return pd.arrays.BooleanArray(np.ma.filled(values, False), np.ma.getmaskarray(values))
        if "Date" in self.classes:
            return pd.Categorical(pd.to_datetime(self.numbers(), unit="D").strftime("%Y-%m-%d"))
        return self.numbers()

    def row_names(self) -> list[str] | None:
        """Return a table's row names, unless they only number it."""
        names = self.get("row.names") or self.get("rownames")
        return names.texts() if names and names.node.info.type is RObjectType.STR else None

    def table(self, index: list[str], path: str) -> pd.DataFrame:
        """Return a `data.frame` or a Bioconductor `DataFrame`."""
        columns = {name: value.column() for name, value in self.entries().items()}
        plain = {n: c for n, c in columns.items() if c is not None and len(c) == len(index)}
        if nested := [name for name in columns if name not in plain]:
            notify(f"{path}: left out {listing(nested)}, which are no plain columns.")
        return pd.DataFrame(plain, index=pd.Index(index))


def parse_r_file(path: str) -> RValue:
    """Parse a whole file. One that is too large is refused before the slow part."""
    file = Location(path)
    if (size := file.fs.size(path)) > MAX_FILE_BYTES:
        raise InputError(
            f"{path} is {describe_bytes(size)}, and R's files are read whole, up to "
            f"{describe_bytes(MAX_FILE_BYTES)}. {EXPORT_HINT}."
        )
    content, is_packed = bytearray(), False
    with file.fs.open(path, "rb") as stream:
        # GEO compresses files that R has compressed already.
        while (unpack := _UNPACKERS.get(stream.read(2))) is not None:
            stream.seek(0)
            stream, is_packed = unpack(stream), True
        stream.seek(0)
        while piece := stream.read(_PIECE_BYTES):
            check_cancelled()
            content += piece
            require_memory((_COPIES - 1) * len(content), f"Reading {path}", f"{EXPORT_HINT}.")
    if not content.startswith((b"RD", b"X\n", b"A\n", b"A\r\n", b"B\n")):
        raise InputError(f"{path} is not a file of R's saveRDS or save. Copy or export it again.")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Unknown file type|Tag not implemented")
            constructors = {**DEFAULT_ALTREP_MAP, b"deferred_string": _numbers_as_text}
            parsed = parse_data(content, altrep_constructor_dict=constructors)  # type: ignore[arg-type]
    except Exception as error:
        # What has unpacked to its end is whole, so the limit is the parser's.
        is_limit = isinstance(error, NotImplementedError | KeyError | RecursionError)
        if isinstance(error, MemoryError) or not (
            is_packed or is_limit or "RObjectType" in str(error)
        ):
            raise
        raise InputError(
            f"{path} holds something that only R can read, such as a plot, a function or a fitted "
            f"model ({error}). Save the object with the cells by itself, with saveRDS. If it is by "
            f"itself already: {EXPORT_HINT}."
        ) from error
    if (found := RValue.of(parsed.object)) is None:
        raise InputError(f"{path} holds nothing but NULL.")
    return found


def _numbers_as_text(state: RObject) -> Any:
    """Finish R's deferred `as.character`. rdata writes NA as "nan", and more digits than R's 15."""
    numbers, options = state.value
    values = RValue(numbers).numbers()
    rounded = replace(numbers, value=[float(f"{value:.15g}") for value in values])
    info, texts = DEFAULT_ALTREP_MAP[b"deferred_string"](replace(state, value=(rounded, options)))
    for at in np.flatnonzero(np.isnan(values)):
        texts[at].value = None
    return info, texts


def _pairs(node: RObject | None) -> Iterator[tuple[str, RValue]]:
    while node is not None and node.info.type is RObjectType.LIST:
        tag = node.tag and (node.tag.referenced_object or node.tag)
        if tag and (value := RValue.of(node.value[0])):
            yield str(_text(tag.value)), value
        node = node.value[1]


def _text(node: RObject) -> str | None:
    text = convert_char(node, default_encoding="utf_8")
    return text.decode("latin_1") if isinstance(text, bytes) else text


def cell_rows(path: str, name: str, value: RValue) -> sparse.csr_array:
    """Return a matrix of features by cells as rows of cells."""
    if (matrix := value.matrix()) is None:
        raise InputError(
            f"{path} keeps {name} as {listing(value.classes[:1])}, whose values are in other "
            f"files. {EXPORT_HINT}."
        )
    return sparse.csr_array(matrix.T, dtype=np.float32)
