"""Nothing is lost to a kill, a second run or an input that changes."""

import subprocess
import sys

import numpy as np
import pytest
from building import PIXELS, TRUTH, library, write_csv, write_envi

import unmix
from unmix.write.staging import claimed, staged


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


KILLED_AT_A_MOVE = """
import itertools, os, sys
from pathlib import Path
from unmix.write.staging import claimed, staged

real, count = os.rename, itertools.count()
os.rename = lambda old, new: real(old, new) if old == new or next(count) < int(sys.argv[2]) else os._exit(9)
with claimed(Path(sys.argv[1])), staged(Path(sys.argv[1]), [], True) as staging:
    (staging / "run.json").write_text('{"program": "unmix", "files": ["a", "new"]}')
    (staging / "a").write_text("new")
    (staging / "new").write_text("new")
"""


@pytest.mark.parametrize("moves", range(7))
def test_after_a_kill_at_any_move_the_folder_holds_one_whole_run(tmp_path, moves):
    folder = tmp_path / "out"
    with claimed(folder), staged(folder, [], False) as staging:
        (staging / "run.json").write_text('{"program": "unmix", "files": ["a", "old"]}')
        for name in ("a", "old"):
            (staging / name).write_text("old")
    (folder / "mine").write_text("mine")
    assert subprocess.call([sys.executable, "-c", KILLED_AT_A_MOVE, folder, str(moves)]) == 9
    if moves > 1:
        with pytest.raises(unmix.UnmixError, match="killed while it moved"):
            unmix.read_result(folder)
    with claimed(folder):
        pass
    kept = "new" if moves else "old"
    assert (names_in(folder), (folder / "a").read_text()) == (["a", "mine", kept, "run.json"], kept)


@pytest.mark.parametrize("is_batch", [False, True])
def test_a_second_run_is_refused_and_the_first_finishes(tmp_path, is_batch):
    cube, out, refusals = write_envi(tmp_path), tmp_path / "deep/out", []

    def start_another(*_):
        with pytest.raises(FileExistsError, match="Another run is writing") as caught:
            unmix.run([cube] if is_batch else cube, library(), out, overwrite=True)
        refusals.append(caught)

    outcome = unmix.run([cube] if is_batch else cube, library(), out, report=False, progress=start_another)
    assert refusals
    np.testing.assert_allclose((outcome.runs["cube"] if is_batch else outcome).read().abundances, TRUTH, atol=1e-5)
    assert not list(tmp_path.rglob(".unmix*"))


def test_an_input_that_changes_meanwhile_gives_no_results(tmp_path):
    cube, spectra = write_envi(tmp_path), write_csv(tmp_path / "spectra.csv")

    def rewrite(stage, done, _):
        if (stage, done) == ("Unmixing", 1):
            write_envi(tmp_path, PIXELS[::-1])

    with pytest.raises(unmix.UnmixError, match="changed while it was being read"):
        unmix.run(cube, spectra, tmp_path / "out", block_pixels=24, threads=1, progress=rewrite)
    assert names_in(tmp_path) == ["cube.hdr", "cube.img", "spectra.csv"]
