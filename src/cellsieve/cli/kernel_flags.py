"""Command-line flags made from the fields of every installed kernel."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import click

from ..kernels import Kernel, Option, available, options

_LISTS = ("columns", "genes", "texts")
_TYPES: dict[str, Any] = {"int": click.INT, "float": click.FLOAT, "bool": click.BOOL}
_METAVARS = {"columns": "NAMES", "column": "COLUMN", "obsp": "KEY", "int": "N", "float": "NUMBER"}
_FILE = Option("file", "text", help="A file that lists the genes.")


class KernelFlags:
    """The flags of all kernels. A field that shares a name in `taken` becomes `--kernel-NAME`."""

    def __init__(self, taken: Collection[str]) -> None:
        self._taken = taken
        self._kernels = available()
        self._by_flag: dict[str, dict[str, Option]] = defaultdict(dict)
        for name, kernel in self._kernels.items():
            for flag, option in self._flags(kernel).items():
                self._by_flag[flag][name] = option

    def parameters(self) -> list[click.Parameter]:
        """Return `--kernel`, and one option for each flag."""
        summaries = (
            f"{name}: {(kernel.__doc__ or '').strip().partition(chr(10))[0]}"
            for name, kernel in self._kernels.items()
        )
        choice = click.Choice(list(self._kernels), case_sensitive=False)
        return [
            click.Option(["--kernel"], type=choice, required=True, help="\n\n".join(summaries)),
            *(_parameter(flag, by_kernel) for flag, by_kernel in self._by_flag.items()),
        ]

    def take_kernel(self, values: dict[str, Any], data: str) -> Kernel:
        """Make the chosen kernel, and remove what describes it from the command's `values`."""
        name = values.pop("kernel")
        given = {flag: values.pop(_name(flag)) for flag in self._by_flag}
        given = {flag: value for flag, value in given.items() if value is not None and value != ()}
        for flag in given:
            if name not in self._by_flag[flag]:
                raise click.UsageError(
                    f"{flag} belongs to --kernel {' or '.join(self._by_flag[flag])}. "
                    f"--kernel {name} takes {', '.join(self._flags(self._kernels[name]))}."
                )
        for flag in given:
            if self._by_flag[flag][name] is _FILE:
                given[flag] = _genes_in(given[flag], data, values["layer"])
        kernel: Kernel = self._build(self._kernels[name], given)
        return kernel

    def _flag(self, *path: str) -> str:
        flag = "--" + "-".join(path).replace("_", "-")
        return f"--kernel{flag[1:]}" if flag in self._taken else flag

    def _flags(self, kernel: type, *prefix: str) -> dict[str, Option]:
        """Name a kernel's fields, and those of a kernel inside it, as in `--within-k`."""
        flags = {}
        for option in options(kernel):
            flag = self._flag(*prefix, option.name)
            if option.nested is None:
                flags[flag] = option
            elif not prefix:
                for inner_flag, inner in self._flags(option.nested, option.name).items():
                    same = f"As {inner_flag.replace(flag, '-', 1)} of {option.nested.__name__}."
                    flags[inner_flag] = replace(inner, help=f"{option.help} {same}".strip())
            if option.kind == "genes":
                flags[f"{flag}-file"] = _FILE
        return flags

    def _build(self, kernel: type, given: dict[str, Any], *prefix: str) -> Any:
        values = {}
        for option in options(kernel):
            flag = self._flag(*prefix, option.name)
            if option.nested is not None:
                if not prefix and given.keys() & self._flags(option.nested, option.name).keys():
                    values[option.name] = self._build(option.nested, given, option.name)
            elif flag in given:
                values[option.name] = _convert(flag, option, given[flag])
            if option.kind == "genes" and f"{flag}-file" in given:
                values[option.name] = (*values.get(option.name, ()), *given[f"{flag}-file"])
            if option.required and option.name not in values:
                raise click.UsageError(f"This kernel needs {flag}. {option.help}".strip())
        return kernel(**values)


def _genes_in(files: Collection[str], data: str, layer: str | None) -> list[str]:
    """Read lists of genes, in which the data's own genes decide what is a gene."""
    from ..files import read_gene_list
    from ..store import open_cells

    known = open_cells(data).genes(layer)
    return [gene for file in files for gene in read_gene_list(file, known=known)]


def _name(flag: str) -> str:
    return "field" + flag[1:].replace("-", "_")


def _parameter(flag: str, by_kernel: dict[str, Option]) -> click.Option:
    """Make one flag for all kernels that have it. It stays text, since their types may differ."""
    said = defaultdict(list)
    for name, option in by_kernel.items():
        many = " Separate several with commas." if option.kind in _LISTS else ""
        shown = option.default not in (None, (), False)
        said[f"{option.help}{many}{f' Default: {option.default}.' * shown}".strip()].append(name)
    text = " ".join(f"[{', '.join(names)}] {words}" for words, names in said.items())
    if all(option.kind == "bool" for option in by_kernel.values()):
        return click.Option([f"{flag}/--no-{flag[2:]}", _name(flag)], default=None, help=text)
    first = next(iter(by_kernel.values()))
    metavar = _METAVARS.get(first.kind, first.name.upper())
    metavar = f"[{'|'.join(map(str, first.choices))}]" if first.kind == "choice" else metavar
    return click.Option([flag, _name(flag)], multiple=True, metavar=metavar, help=text)


def _convert(flag: str, option: Option, given: Any) -> Any:
    if isinstance(given, bool):
        return given
    if option.kind in _LISTS:
        return tuple(name.strip() for text in given for name in text.split(",") if name.strip())
    if len(given) > 1:
        raise click.UsageError(f"{flag} takes one value, but was given {len(given)} times.")
    kind = _TYPES.get(option.kind, click.STRING)
    if option.kind == "choice":
        kind = click.Choice(option.choices, case_sensitive=False)
    return kind.convert(given[0], click.Option([flag]), click.get_current_context())
