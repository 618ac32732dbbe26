import csv

import numpy as np
import pytest

from unmix.utils.cells import split_rows, write_csv
from unmix.utils.errors import StorageError
from unmix.utils.files import read_text, replacing


def test_numbers_are_written_in_full_and_gaps_are_empty(tmp_path):
    write_csv(tmp_path / "a.csv", [["a", -1, -0.1 - 0.2, np.float32(-0.1), np.float64(0.5), None, np.float32("nan")]])
    assert (tmp_path / "a.csv").read_bytes() == b"a,-1,-0.30000000000000004,-0.1,0.5,,\n"


@pytest.mark.parametrize("name", ["=1+1", "+a", "-5", "@a", "'a", " =1", "\n=1", "a\r=1", 'a,"b"', "土"])
def test_text_stays_text_and_reads_back(tmp_path, name):
    write_csv(tmp_path / "a.csv", [[name, 1, 2]])
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        (cells,) = csv.reader(file)
    assert not cells[0].lstrip().startswith(("=", "+", "-", "@"))
    assert split_rows(read_text(tmp_path / "a.csv"))[0].cells == [name.replace("\r", "\n"), "1", "2"]
    assert (tmp_path / "a.csv").read_bytes().startswith(b"\xef\xbb\xbf") != name.isascii()


def test_files_are_replaced_only_if_all_drafts_were_written(tmp_path):
    paths = tmp_path / "new/a", tmp_path / "new/b"
    with replacing(*paths) as drafts:
        (drafts / "a").write_text("first")
        (drafts / "b").write_text("first")
    with pytest.raises(StorageError, match="No space left"), replacing(*paths) as drafts:
        (drafts / "a").write_text("second")
        raise OSError(28, "No space left on device")
    assert {path.name: path.read_text() for path in (tmp_path / "new").iterdir()} == {"a": "first", "b": "first"}
