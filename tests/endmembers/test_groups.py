"""The groups that a blind run proposes, and unmixing with them once they have names."""

from dataclasses import replace

import numpy as np
import pytest
from affine import Affine
from building import SPECTRA, TRANSFORM, WAVELENGTHS, command, read_record, scene, write_csv, write_envi, write_tiff

import unmix
from unmix.data.cube import cube_from_array
from unmix.data.grid import Lookup

PIXELS, TRUTH = scene(30, 40, noise=0.002)


def rows_in(path):
    """The (group, row, col) of each line of a table whose classes are empty."""
    heading, *lines = path.read_text().splitlines()
    assert heading == "group,row,col,class"
    assert all(line.endswith(",") for line in lines)
    return np.array([line.split(",")[:3] for line in lines], int)


def names_from(groups, truth, least=0.9):
    purity = {group.number: truth[tuple(group.pixels.T)].mean(axis=0) for group in groups.groups}
    return {number: f"m{shares.argmax()}" for number, shares in purity.items() if shares.max() >= least}


def error_of(result, truth):
    return np.abs(np.stack([result[f"m{index}"] for index in range(truth.shape[-1])], axis=-1) - truth).mean()


def patches(spectra, seed=0):
    """An image with a stripe of each spectrum, and its stripes' numbers."""
    stripes = np.repeat(np.arange(len(spectra)), 8)[:, None].repeat(30, axis=1)
    noise = np.random.default_rng(seed).normal(0, 0.002, (*stripes.shape, spectra.shape[1]))
    return spectra[stripes] + noise, stripes


def fill_in(path, names):
    lines = path.read_text().splitlines()
    path.write_text("".join(line + names.get(line.split(",")[0], "") + "\n" for line in lines))
    return path.read_bytes()


def test_groups_are_the_corners_and_the_dense_places_inside():
    inside = SPECTRA.mean(axis=0)
    image, stripes = patches(np.vstack([SPECTRA, inside]))
    groups = unmix.propose_groups(image, 3)

    stripes_of_groups = [set(stripes[tuple(group.pixels.T)]) for group in groups.groups]
    assert all(len(found) == 1 for found in stripes_of_groups)
    assert set.union(*stripes_of_groups[:3]) == {0, 1, 2}
    assert [group.endmember for group in groups.groups[:4]] == [0, 1, 2, None]
    shares_inside = [group.share for group, found in zip(groups.groups, stripes_of_groups, strict=True) if found == {3}]
    assert sum(shares_inside) == pytest.approx(0.25)


def test_spectra_and_components_are_those_of_the_pixels():
    groups = unmix.propose_groups(PIXELS, 3)
    all_pixels = np.concatenate([group.pixels for group in groups.groups])
    assert len(groups) == 20
    assert len(np.unique(all_pixels, axis=0)) == len(all_pixels)
    means = np.array([PIXELS[tuple(group.pixels.T)].mean(axis=0) for group in groups.groups])
    np.testing.assert_allclose(groups.library.spectra, means)

    centred = PIXELS[tuple(groups.sample_pixels.T)] - PIXELS.mean(axis=(0, 1))
    components = centred @ np.linalg.svd(centred, full_matrices=False).Vh[:2].T
    np.testing.assert_allclose(np.abs(groups.sample_components[:, :2]), np.abs(components), atol=1e-3)


def test_a_blind_run_writes_the_same_groups_however_it_runs(tmp_path):
    pixels, _ = scene(150, 150, noise=0.002)  # more than the sample holds
    cube = write_envi(tmp_path, pixels)
    unmix.run(cube, 3, tmp_path / "one", report=False, threads=1)
    run = unmix.run(cube, 3, tmp_path / "two", report=False, threads=2, block_pixels=1000)
    saved = unmix.propose_groups(cube, 3).save(tmp_path / "saved.csv")

    assert (tmp_path / "one/groups.csv").read_bytes() == (tmp_path / "two/groups.csv").read_bytes()
    assert saved.read_bytes() == (tmp_path / "one/groups.csv").read_bytes()
    assert "groups.csv" in run.record["files"]
    assert set(rows_in(saved)[:, 0]) == set(range(1, run.record["groups"]["count"] + 1))
    with pytest.raises(unmix.UnmixError, match="exists"):
        unmix.propose_groups(PIXELS, 3).save(saved)


def with_lookup_table(_):
    flipped = np.arange(30 * 40).reshape(30, 40)[::-1].T
    lookup = Lookup(unmix.Grid((40, 30), TRANSFORM), flipped, (30, 40))
    return replace(cube_from_array(PIXELS), grid=unmix.Grid((30, 40), lookup=lookup)), {}


def turned(folder):
    return write_tiff(folder / "cube.tif", PIXELS, transform=TRANSFORM * Affine.rotation(30)), {"north_up": True}


def masked(_):
    return PIXELS, {"mask": np.indices((30, 40)).sum(axis=0) % 3 == 0}


@pytest.mark.parametrize("make", [with_lookup_table, turned, masked])
def test_rows_and_columns_are_those_of_the_whole_cube(tmp_path, make):
    cube, options = make(tmp_path)
    run = unmix.run(cube, 3, tmp_path / "out", report=False, window=(7, 11, 20, 25), **options)
    table = rows_in(run.folder / "groups.csv")
    assert (table[:, 1:] >= (7, 11)).all()
    assert (table[:, 1:] < (27, 36)).all()
    if "mask" in options:
        assert unmix.solve(cube, 3, **options).valid[table[:, 1], table[:, 2]].all()

    names = {}
    for number in (1, 2, 3):
        _, rows, cols = table[table[:, 0] == number].T
        assert TRUTH[rows, cols].mean(axis=0).max() > 0.9
        names[str(number)] = f"m{TRUTH[rows, cols].mean(axis=0).argmax()}"
    fill_in(run.folder / "groups.csv", names)
    assert error_of(unmix.solve(cube, run.folder / "groups.csv"), TRUTH) < 0.03


@pytest.mark.parametrize(
    ("rows", "cols", "bands", "count"), [(2, 2, 40, 2), (3, 7, 40, 3), (9, 9, 2, 2), (6, 6, 40, 1)]
)
def test_tiny_scenes_get_fewer_groups(rows, cols, bands, count):
    groups = unmix.propose_groups(PIXELS[:rows, :cols, :: 40 // bands], count)
    assert count <= len(groups) <= count + 1 + rows * cols // 10
    assert groups.sample_components.shape == (rows * cols, 3)
    assert np.isfinite(groups.sample_components).all()


def test_copies_of_three_spectra_give_no_mixed_group():
    stripes = patches(SPECTRA)[1]
    groups = unmix.propose_groups(SPECTRA[stripes], 3)
    assert all(np.ptp(stripes[tuple(group.pixels.T)]) == 0 for group in groups.groups)


def test_only_a_blind_run_on_one_image_has_groups(tmp_path):
    cube = write_envi(tmp_path, PIXELS)
    other = write_envi(tmp_path, PIXELS[::-1], name="other")
    known = unmix.Library.of(SPECTRA[:1, :30], ["leaf"], WAVELENGTHS[:30])
    blind = unmix.run(cube, 3, tmp_path / "known", known=known, report=False)
    unmix.run(cube, write_csv(tmp_path / "library.csv"), tmp_path / "given", report=False)
    unmix.run(PIXELS[0], 3, tmp_path / "table", report=False)
    unmix.run([cube, other], 3, tmp_path / "batch", report=False)
    blind.read().save(tmp_path / "copy")

    assert list(tmp_path.rglob("groups*")) == [tmp_path / "known/groups.csv"]
    assert "groups" not in read_record(tmp_path / "copy")
    with pytest.raises(unmix.UnmixError, match="only for an image"):
        unmix.propose_groups(PIXELS[0], 3)


def test_a_filled_in_table_outlives_every_later_run(tmp_path):
    cube = write_envi(tmp_path, PIXELS)
    out = tmp_path / "out"
    table = out / "groups.csv"
    again = ["-o", out, "--overwrite", "--no-report"]
    assert "groups.csv, with groups of similar pixels" in command(cube, "--endmembers", 2, *again)
    command(cube, "--endmembers", 3, *again)  # an untouched table is replaced
    assert [path.name for path in out.glob("groups*")] == ["groups.csv"]
    proposed = table.read_bytes()
    filled_in = fill_in(table, {"1": "lake", "2": "leaf", "3": "soil"})

    for _ in range(2):
        command(cube, "--endmembers", 3, *again)
        assert sorted(path.name for path in out.glob("groups*")) == ["groups.csv", "groups_2.csv"]
        assert (out / "groups_2.csv").read_bytes() == proposed
        assert any("groups_2.csv" in note for note in read_record(out)["notes"])
    command(cube, "--known", table, "--select", "lake", *again)
    command(cube, "--endmembers", table, *again)
    assert unmix.read_result(out).names == ("lake", "leaf", "soil")
    unmix.read_result(out).save(out, overwrite=True)
    assert list(out.glob("groups*")) == [table]
    assert table.read_bytes() == filled_in


def test_a_table_that_is_saved_during_a_run_is_kept(tmp_path):
    table = unmix.run(PIXELS, 3, tmp_path / "out", report=False).folder / "groups.csv"

    def save_table(stage, done, total):
        if stage == "Unmixing":
            table.write_text("group,row,col,class\n1,0,0,lake\n")

    with pytest.raises(unmix.UnmixError, match="The new results are in"):
        unmix.run(PIXELS, 3, tmp_path / "out", report=False, overwrite=True, progress=save_table)
    assert "lake" in table.read_text()


def test_a_table_can_be_used_in_its_own_folder_and_for_a_batch(tmp_path):
    cube = write_envi(tmp_path, PIXELS)
    other = write_envi(tmp_path, PIXELS[::-1], name="other")
    table = unmix.run(cube, 3, tmp_path / "out", report=False).folder / "groups.csv"
    filled_in = fill_in(table, {"1": "lake", "2": "leaf", "3": "soil"})
    single = unmix.run(cube, table, tmp_path / "out", report=False, overwrite=True).read()
    assert table.read_bytes() == filled_in

    unmix.run([cube, other], table, tmp_path / "batch", report=False)
    np.testing.assert_allclose(
        unmix.read_result(tmp_path / "batch/other").abundances[::-1], single.abundances, atol=0.01
    )


def test_classes_of_one_material_are_their_means():
    groups = unmix.propose_groups(PIXELS, 3)
    names = names_from(groups, TRUTH)
    result = unmix.solve(PIXELS, groups.named(names))
    assert len(names) > len(result.library) == 3
    assert error_of(result, TRUTH) < 0.03
    assert len(unmix.solve(PIXELS, groups.named(names), model="bundles").library) > 12


def test_a_class_of_unlike_materials_gets_the_regression():
    leaf, soil, _ = SPECTRA
    red_roof = soil * np.linspace(0.8, 1.1, 40)
    bright_roof = np.linspace(0.7, 0.3, 40)
    image, stripes = patches(np.array([leaf, soil, red_roof, bright_roof]))
    truth = np.eye(3)[np.minimum(stripes, 2)]
    groups = unmix.propose_groups(image, 3)
    result = unmix.solve(image, groups.named(names_from(groups, truth)))

    assert result.record["model"]["chosen"] == "regression"
    assert any("is named 'm2'" in note for note in result.notes)
    with_means = unmix.solve(image, groups.named(names_from(groups, truth)), model="scaled")
    assert error_of(result, truth) < error_of(with_means, truth) / 2


def test_an_unknown_number_is_refused():
    with pytest.raises(unmix.UnmixError, match=r"no group 21\. The groups have the numbers 1 to 20"):
        unmix.propose_groups(PIXELS, 3).named({21: "soil"})
