import os
import re
import subprocess
import sys

import numpy as np
import pytest
from building import TRUTH, command, write_csv, write_envi

import unmix
from unmix.pipeline.options.keyword_table import all_keywords


def test_help_imports_nothing_heavy():
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "unmix", "--help"], capture_output=True, text=True, check=True
    )
    assert "Examples:" in run.stdout
    assert not any(name in run.stderr for name in ("numba", "rasterio", "matplotlib", "numpy"))


def test_the_command_runs_without_docstrings(tmp_path):
    def optimised(*arguments):
        words = [sys.executable, "-OO", "-m", "unmix", *map(str, arguments)]
        return subprocess.run(words, capture_output=True, encoding="utf-8", check=True).stdout

    assert optimised("--help") == command("--help")
    assert "Do not write report.html" in optimised("--help-all")
    optimised(write_envi(tmp_path), "-e", write_csv(tmp_path / "spectra.csv"), "-o", tmp_path / "out")
    np.testing.assert_allclose(unmix.read_result(tmp_path / "out").abundances, TRUTH, atol=2e-3)


def test_help_fits_one_screen_and_help_all_has_the_rest():
    brief, full = command("--help"), command("--help-all")
    assert len(brief.splitlines()) <= 24
    assert max(map(len, brief.splitlines())) <= 80
    assert all(flag in full for flag in re.findall(r"--[a-z-]+", brief) if not flag.startswith("--help"))
    flags = {name: "--" + name.replace("_", "-") for name in all_keywords()} | {"report": "--no-report"}
    assert [name for name, flag in flags.items() if f"{flag} " not in full] == ["band_dim"]
    assert command("--version") == f"unmix {unmix.__version__}\n"


@pytest.mark.parametrize(
    "arguments",
    [
        "--model cubic",
        "-e 0",
        "-e -3",
        "--threads 0",
        "--exclude blue",
        "--draws 5",
        "--select a",
        "--levels 7",
        "--window 1 2 3",
        "--seed -1",
    ],
)
def test_bad_usage_has_status_2(tmp_path, arguments):
    assert "Error:" in command(write_envi(tmp_path), *arguments.split(), status=2)


@pytest.mark.parametrize(
    ("arguments", "option"),
    [
        ("cube.hdr --model linear --model=scaled", "--model"),
        ("cube.hdr -o a --output b", "--output"),
        ("cube.hdr --smooth --smooth", "--smooth"),
        ("info cube.hdr --exclude 400 --exclude 500", "--exclude"),
        ("validate results plots.csv -o a.json -o b.json", "--output"),
        ("zones results fields.gpkg -o a.csv -o b.csv", "--output"),
        ("inspect results --xy 1 2 --xy 3 4", "--xy"),
        ("simulate scene --rows 5 --rows 6", "--rows"),
    ],
)
def test_an_option_that_is_given_twice_is_refused(arguments, option):
    assert f"{option} is given more than once" in command(*arguments.split(), status=2)


@pytest.mark.parametrize("encoding", ["cp437", "latin-1"])
def test_a_console_that_is_not_utf_8(tmp_path, encoding):
    spectra = write_csv(tmp_path / "spectra.csv", names=["土", "b", "c"])
    environment = os.environ | {"PYTHONIOENCODING": encoding}
    run = subprocess.run([sys.executable, "-m", "unmix", "info", spectra], env=environment, capture_output=True)
    assert (run.returncode, b"'?', 'b', 'c'" in run.stdout) == (0, True)
