import os
import shutil
import sys
from pathlib import Path

import nbformat
import pytest
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient

ROOT = Path(__file__).parents[1]

every_notebook = pytest.mark.parametrize(
    "path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.stem
)


def execute(path, folder):
    """Run a notebook in a copy of the repository's layout, and return the outputs of its cells."""
    for name in ("notebooks", "data"):
        shutil.copytree(ROOT / name, folder / name)
    notebook = nbformat.read(path, as_version=4)
    # With no folders to search, "python3" is this interpreter and not a kernel that the user installed.
    kernel = AsyncKernelManager(kernel_name="python3", kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    assert kernel.format_kernel_cmd()[0] == sys.executable
    NotebookClient(notebook, kernel, timeout=600).execute(cwd=str(folder / "notebooks"), cleanup_kc=True)
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)  # The kernel then draws inline.
    if folder := os.environ.get("UNMIX_DATA"):
        monkeypatch.setenv("UNMIX_DATA", str(Path(folder).resolve()))


@every_notebook
def test_runs(path, tmp_path):
    assert execute(path, tmp_path)


@every_notebook
def test_is_valid_and_stored_without_outputs(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") for cell in notebook.cells)


def test_the_moffett_notebook_says_when_it_shows_another_scene(tmp_path, monkeypatch):
    monkeypatch.delenv("UNMIX_DATA", raising=False)
    outputs = execute(ROOT / "notebooks" / "paper_moffett.ipynb", tmp_path)
    assert any("This is not Moffett" in output.get("text", "") for output in outputs)
    assert any("image/png" in output.get("data", {}) for output in outputs)
