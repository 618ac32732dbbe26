"""The table of groups, as analysts fill it in and as spreadsheets save it."""

import numpy as np
import pytest
from building import PIXELS

import unmix

TABLE = (
    "group,row,col,class\n1,0,1,\n1,2,3,lake\n2,4,5,\n2,6,7,\n3,8,9,Wäldchen\n3,9,11,wäldchen\n4,1,1,Lake\n5,3,3,?\n"
)


def picked(tmp_path, text, encoding="utf-8", **options):
    (tmp_path / "groups.csv").write_bytes(text.encode(encoding))
    return unmix.pick_endmembers(PIXELS, tmp_path / "groups.csv", **options)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (TABLE, "utf-8"),
        (TABLE.replace(",", ";").replace("\n", "\r\n"), "cp1252"),
        (TABLE.replace(",", "\t"), "utf-16"),
        (TABLE.replace(",\n", "\n"), "utf-8-sig"),
        (TABLE.replace("\n", ",,\n") + ",,,,,\n", "utf-8"),
        (TABLE.replace("group,row,col,class", "Group,Row,Col,Class,comment"), "utf-8"),
        (TABLE.replace(",", ";").replace("\n1;", "\n1,00;"), "utf-8"),
    ],
)
def test_a_class_on_any_row_names_its_group(tmp_path, text, encoding):
    library = picked(tmp_path, text, encoding)
    assert library.column("class") == ("lake",) * 3 + ("Wäldchen",) * 2
    assert library.column("group") == ("group 1", "group 1", "group 4", "group 3", "group 3")
    np.testing.assert_allclose(library.spectra, PIXELS[[0, 2, 1, 8, 9], [1, 3, 1, 9, 11]])


def test_rows_may_be_added_without_a_group(tmp_path):
    assert picked(tmp_path, TABLE + ",5,5,road\n,5,6,roof\n").column("class")[-2:] == ("road", "roof")


def test_another_column_may_hold_the_names(tmp_path):
    library = picked(
        tmp_path, "group,row,col,class,kind\n1,0,0,oak,tree\n2,1,1,,tree\n3,2,2,lake,\n", class_column="kind"
    )
    assert library.column("class") == ("tree", "tree")


def test_a_group_outside_the_cube_is_reported(tmp_path):
    library = picked(tmp_path, TABLE + "6,10,0,road\n6,0,12,\n6,-1,0,\n6,,,\n")
    assert "road" not in library.column("class")
    assert any("'road' (group 6): outside the scene" in note for note in library.notes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("group,row,col,class\n1,0,1,\n2,4,5,\n", "groups.csv: No group has a name. Type a material in the column"),
        (TABLE + "1,5,5,road\n", r"groups.csv: Group 1 has two names: 'lake' \(line 3\) and 'road' \(line 10\)"),
        (TABLE + "1,five,5,\n", "groups.csv: Line 10 has 'five' for 'row'"),
    ],
)
def test_mistakes_are_explained(tmp_path, text, message):
    with pytest.raises(unmix.UnmixError, match=message):
        picked(tmp_path, text)


@pytest.mark.parametrize(
    "text", ["group,row,col,class\nnorth,0,0,lake\nnorth,1,1,road\n", "class,row,col,group\nlake,0,0,1\nroad,1,1,1\n"]
)
def test_other_picks_may_have_a_column_named_group(tmp_path, text):
    library = picked(tmp_path, text)
    assert library.attributes == {"class": ("lake", "road")}
