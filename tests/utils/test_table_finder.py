import pytest

from unmix.utils.cells import split_rows
from unmix.utils.errors import InputError
from unmix.utils.table_finder import find_table


def cells_of(text, of_numbers):
    table = find_table(split_rows(text), of_numbers=of_numbers)
    return [row.cells for row in (table.header, *table.body)]


@pytest.mark.parametrize("of_numbers", [True, False])
@pytest.mark.parametrize("above", ["", "Field work\n\n", "Field work,,\n,,\n", "# by hand\n", "# "])
def test_titles_and_comments_are_left_out(above, of_numbers):
    text = above + "name,a,b\ngrass,1,2\n# a remark\n\nsoil,3,4\nrock,5,6\n"
    expected = [["name", "a", "b"], ["grass", "1", "2"], ["soil", "3", "4"], ["rock", "5", "6"]]
    assert cells_of(text, of_numbers) == expected


def test_rows_keep_the_numbers_of_their_lines():
    table = find_table(split_rows("Title\n\nnm,a\n400,1\n\n500,2\nA footnote\n"), of_numbers=True)
    assert [row.line for row in (table.header, *table.body)] == [3, 4, 6]


def test_records_need_no_numbers_and_may_be_short():
    text = "plot,class,note\n#a,grass,wet\nplot,class,note\nb,soil\nTotal:,,x\n"
    assert cells_of(text, of_numbers=False) == [["plot", "class", "note"], ["#a", "grass", "wet"], ["b", "soil", ""]]
    with pytest.raises(InputError, match="no table of numbers"):
        cells_of(text, of_numbers=True)


def test_a_row_of_numbers_may_not_be_short():
    with pytest.raises(InputError, match="Line 4 has 2 cells"):
        cells_of("nm,a,b\n400,1,2\n500,3,4\n600,5\n", of_numbers=True)
