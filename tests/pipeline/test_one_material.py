import pytest
from building import NAMES, PIXELS, bundles

import unmix


def test_one_class_can_be_pruned_but_not_mapped(tmp_path):
    one_class = bundles(6).select(NAMES[0])
    with pytest.raises(unmix.UnmixError, match="only material"):
        unmix.run(PIXELS, one_class, tmp_path / "out", report=False)
    run = unmix.run(PIXELS, one_class, tmp_path / "out", prune=2, report=False)
    assert len(unmix.read_library(run.folder / "endmembers.csv")) == 2
