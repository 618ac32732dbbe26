import os
import shutil
import subprocess
import sys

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
