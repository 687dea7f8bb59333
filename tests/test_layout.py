"""A folder of the core is used only through its `__init__`. import-linter holds their order."""

import ast
from pathlib import Path

import cellsieve


def test_no_import_reaches_into_another_folder():
    root, reaching = Path(cellsieve.__file__).parent, []
    for path in root.rglob("*.py"):
        package = ["cellsieve", *path.relative_to(root).parent.parts]
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module:
                base = package[: len(package) + 1 - node.level] if node.level else []
                target = [*base, *node.module.split(".")]
                if target[0] == "cellsieve" and len(target) > 2 and target[:2] != package[:2]:
                    reaching.append(f"{path.name}: {'.'.join(target)}")
    assert not reaching
