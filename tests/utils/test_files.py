from pathlib import Path

import pytest

from unmix.utils.errors import InputError
from unmix.utils.files import reading


@pytest.mark.parametrize("name", ["cube", "table", "file", "lines.hdr"])
def test_an_error_names_its_file_once_even_if_the_name_is_a_word_in_the_message(name):
    with pytest.raises(InputError) as caught, reading(Path(name)), reading(Path(name)):
        raise InputError("The file holds a table, and no cube.")
    assert str(caught.value).startswith(f"{name}: The file holds")
