"""The manual's examples run."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from building import command, read_map

ROOT = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def clone(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    "page", ["README.md", "docs/python.md", "docs/fitted.md", "docs/extending.md", "docs/recipes.md"]
)
def test_python_examples(page):
    examples = blocks(page, "python")
    assert examples
    if page == "docs/recipes.md":
        command("simulate", "scene", "--rows", 100, "--cols", 100)
    exec("\n".join(examples), {"__name__": "__main__"})


@pytest.mark.parametrize(
    "page", ["README.md", "docs/command-line.md", "docs/batches.md", "docs/fitted.md", "docs/recipes.md"]
)
def test_commands(page):
    lines = [line for block in blocks(page, "sh") for line in block.splitlines() if line.startswith("unmix ")]
    lines = [line for line in lines if "--scheduler" not in line]
    assert lines
    for text, name in re.findall(r"printf '(.*)' > (\S+)", "".join(blocks(page, "sh"))):
        Path(name).write_text(text.replace(r"\n", "\n"))
    for line in lines:
        command(*shlex.split(line, comments=True)[1:])


def test_the_readmes_two_examples_give_the_same_maps():
    (line,) = (line for block in blocks("README.md", "sh") for line in block.splitlines() if line.startswith("unmix "))
    command(*shlex.split(line)[1:])
    exec(*blocks("README.md", "python"), names := {})
    np.testing.assert_allclose(names["result"].abundances, read_map("maps/abundances.tif"), atol=1e-6)
