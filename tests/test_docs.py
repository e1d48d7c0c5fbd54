"""The examples in the README and the docs run as written."""

import ast
import re
from pathlib import Path

import pytest

from .data import run_python

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = {page.name: "\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S)) for page in PAGES}


@pytest.mark.parametrize("page", [name for name, code in EXAMPLES.items() if code])
def test_examples(page, tmp_path):
    strict = "import warnings; warnings.filterwarnings('error', module='__main__')\n"
    assert run_python(f"{strict}{EXAMPLES[page]}\nprint('done')", tmp_path, MPLBACKEND="Agg").endswith("done")


def test_the_first_command_prints_weights_and_speed_ups():
    output = run_python((ROOT / "docs/diabetes.py").read_text())
    assert "bmi" in output
    assert output.count("speed-up") == 2


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\(([\w./-]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), (page.name, target)


def test_imports_follow_the_layers():
    layers = re.findall(r"^\| `(_\w+)` \|", (ROOT / "docs/contributing.md").read_text("utf-8"), re.M)
    assert len(layers) == 7
    for height, layer in enumerate(layers):
        for path in (ROOT / "fastenet" / layer).rglob("*.py"):
            imports = [
                node for node in ast.walk(ast.parse(path.read_text("utf-8"))) if isinstance(node, ast.ImportFrom)
            ]
            assert not {(node.module or "").partition(".")[0] for node in imports} & set(layers[:height]), path
