import os
import shutil
import subprocess
import sys

import pytest

import unmix


def test_kernels_compile_where_no_cache_can_be_written(tmp_path):
    shutil.copytree(unmix.__path__[0], tmp_path / "unmix", ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "unmix/kernels/__pycache__").touch()  # files in the way, since root may write anywhere
    (tmp_path / "home").touch()
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("NUMBA", "XDG"))}
    code = "import logging, numpy; logging.basicConfig(level=20); from unmix.kernels.products import product as p\n"
    code += "print(p(numpy.ones((1, 2)), numpy.ones((2, 1))))"
    run = subprocess.run(
        [sys.executable, "-c", code],
        cwd=tmp_path,
        env=environment | {"HOME": str(tmp_path / "home")},
        capture_output=True,
        text=True,
    )
    assert (run.stdout.strip(), "Compiling" in run.stderr) == ("[[2.]]", True)


PRODUCT = """
import logging, numpy
logging.basicConfig(level=20)
from unmix.kernels.products import product
print(product(numpy.ones((1, 2)), numpy.ones((2, 1))))
"""


def multiply(cache, prelude=""):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    run = subprocess.run([sys.executable, "-c", prelude + PRODUCT], env=environment, capture_output=True, text=True)
    assert run.stdout.strip() == "[[2.]]", run.stderr
    return run.stderr


def test_a_damaged_cache_is_mended(tmp_path):
    multiply(tmp_path)
    for pattern, length in [("*.nbi", 0), ("*.nbc", 100)]:
        for path in tmp_path.rglob(pattern):
            path.write_bytes(path.read_bytes()[:length])
        assert "Compiling" in multiply(tmp_path)
    assert "Compiling" not in multiply(tmp_path)


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX limits")
def test_a_full_cache_does_not_stop_a_run(tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))"
    assert multiply(tmp_path, limit).count("cannot be written (File too large)") == 1


SUMS = """
import numpy
from unmix.kernels.neighbours import nearby_sums
print(*(nearby_sums(numpy.full((1, 2), 3, kind), 1)[0, 0] for kind in ("f4", "i4")))
"""


def test_code_for_another_type_is_not_taken_from_the_cache(tmp_path):
    """Two first runs at once can store their kernels under one name."""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", SUMS], env=environment, check=True)
    first, second = sorted(tmp_path.rglob("*.nbc"))
    first.write_bytes(second.read_bytes())
    run = subprocess.run([sys.executable, "-c", SUMS.replace(" 3,", " 3.5,")], env=environment, capture_output=True)
    assert run.stdout.split() == [b"7.0", b"6"]
