import numpy as np
import pytest

import unmix
from unmix.utils.archive import read_archive, write_archive


def test_arrays_come_back_in_their_places(tmp_path):
    write_archive(
        tmp_path / "a.npz", {"deep": [{"values": np.arange(3)}], "number": np.float32(0.5)}, {"named": np.eye(2)}
    )
    description, arrays = read_archive(tmp_path / "a.npz")
    assert (description["deep"][0]["values"].tolist(), description["number"]) == ([0, 1, 2], 0.5)
    np.testing.assert_array_equal(arrays["named"], np.eye(2))


def test_a_pickle_is_not_read(tmp_path):
    np.savez(tmp_path / "a.npz", description=np.frombuffer(b"{}", np.uint8), code=np.array([print], object))
    with pytest.raises(unmix.UnmixError, match="damaged"):
        read_archive(tmp_path / "a.npz")
