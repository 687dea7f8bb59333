"""Blocks kept in memory through the many passes of an iteration."""

from dataclasses import dataclass
from typing import Any

from ..compute import Block, Executor, Threads
from .context import Context
from .products import for_many_products
from .sources import Matrix, Source


def held(source: Source, ctx: Context) -> Source:
    """Keep the blocks in memory, if they are used here and there is room.

    What is returned gives only its own `blocks`, and these serve only the products.
    """
    is_local = isinstance(ctx.executor, Threads)
    if not is_local or source.row_bytes().sum() > ctx.executor.task_bytes // 2:
        return source

    def keep(block: Block) -> Any:
        values = source.read(block)
        return for_many_products(values) if ctx.device == "cpu" else values

    blocks = source.blocks(ctx.executor)
    parts = ctx.executor.map(keep, blocks, label="Copying rows")
    return _Held(source, dict(zip(blocks, parts, strict=True)))


@dataclass(frozen=True, eq=False)
class _Held(Source):
    source: Source
    parts: dict[Block, Any]

    @property
    def shape(self) -> tuple[int, int]:
        return self.source.shape

    @property
    def is_sparse(self) -> bool:
        return self.source.is_sparse

    def blocks(self, executor: Executor) -> list[Block]:
        return list(self.parts)

    def read(self, block: Block) -> Matrix:
        return self.parts[block]
