"""Imports run one way, in the order that docs/contributing.md gives."""

import ast
import re
from importlib.util import resolve_name
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_each_layer_imports_only_from_those_below():
    rows = re.findall(r"^\| (`_\w+[`/].*?) \|", (ROOT / "docs/contributing.md").read_text(), re.MULTILINE)
    depths = {name: depth for depth, row in enumerate(rows) for name in re.findall("`(.*?)`", row)}

    def depth_of(module):
        parts = module.split(".")[1:]
        return depths.get("/".join(parts[:2]), depths.get(parts[0]))

    for path in ROOT.glob("fastenet/_*/**/*.py"):
        *package, name = path.relative_to(ROOT).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                source = resolve_name("." * node.level + (node.module or ""), ".".join(package))
                if source.startswith("fastenet._") and source != "fastenet._errors":
                    own, other = ".".join([*package, name]), f"{source}.{node.names[0].name}"
                    assert depth_of(own) <= depth_of(other), f"{own} imports {source}"
