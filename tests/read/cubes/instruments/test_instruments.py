"""Each instrument's layout, built here from its description, and the real files where they are at hand."""

import pickle
import tempfile
import zipfile

import h5py
import numpy as np
import pytest
import rasterio
from building import (
    PIXELS,
    SPECTRA,
    TRANSFORM,
    TRUTH,
    WAVELENGTHS,
    assert_unmixes,
    command,
    library,
    read_map,
    scene,
    spectra_at,
    write_tiff,
)
from rasterio.crs import CRS

import unmix
from unmix.read.cubes import compressed
from unmix.read.cubes.netcdf import variables

EMIT_MASK = "instruments/EMIT_L2A_MASK_001_20220827T060753_9999999_999.nc"


def write_emit(path, pixels=PIXELS, **storage):
    """Its lookup table shows the image upside down, inside an empty border."""
    rows, cols = np.mgrid[: pixels.shape[0], : pixels.shape[1]] + 1
    with h5py.File(path, "w") as file:
        values = pixels.astype("f4")
        values[..., 18:21] = -0.01
        file.create_dataset("reflectance", data=values, **storage).attrs["_FillValue"] = [-9999.0]
        file["sensor_band_parameters/wavelengths"] = WAVELENGTHS
        file["sensor_band_parameters/good_wavelengths"] = ~np.isin(np.arange(40), [18, 19, 20])
        file["location/glt_x"], file["location/glt_y"] = np.pad(cols, 1), np.pad(rows[::-1], 1)
        file.attrs.update(geotransform=[10, 0.001, 0, 60, 0, -0.001], spatial_ref=np.bytes_(CRS.from_epsg(4326).wkt))
    return path


@pytest.mark.parametrize("storage", [{}, {"chunks": (3, 5, 16), "compression": "gzip"}])
def test_emit_is_unmixed_in_sensor_geometry_and_then_placed(tmp_path, storage):
    path = write_emit(tmp_path / "emit.nc", **storage)
    placed = np.pad(TRUTH[::-1], ((1, 1), (1, 1), (0, 0)), constant_values=np.nan)
    np.testing.assert_allclose(assert_unmixes(path).on_map().abundances, placed, atol=1e-5)
    whole = unmix.run(path, library(), tmp_path / "whole", report=False).read()
    np.testing.assert_allclose(whole.abundances, placed, atol=1e-5)
    part = unmix.run(path, library(), tmp_path / "part", window=(2, 3, 4, 5), report=False).read()
    np.testing.assert_allclose(part.abundances, TRUTH[2:6, 3:8][::-1], atol=1e-5)
    assert (part.grid.transform.c, part.grid.transform.f) == pytest.approx((10.004, 59.995))


def test_emit_lands_where_its_latitudes_and_longitudes_say(data, tmp_path):
    """The fractions encode each sensor pixel's position, so the map shows where each one went."""
    with h5py.File(data(EMIT_MASK)) as real:
        position = np.stack([real["location/lon"][()], real["location/lat"][()]], axis=-1)
        least, span = position.min(axis=(0, 1)), 2.5 * np.ptp(position, axis=(0, 1))
        coded = (position - least) / span
        path = write_emit(tmp_path / "emit.nc", np.dstack([coded, 1 - coded.sum(axis=2)]) @ SPECTRA)
        with h5py.File(path, "r+") as file:
            del file["location"]
            real.copy("location", file)
            file.attrs.update({key: real.attrs[key] for key in ("geotransform", "spatial_ref")})
    run = unmix.run(path, library(), tmp_path / "out", mask=data(EMIT_MASK), report=False)
    result = run.read()
    rows, cols = np.nonzero(np.isfinite(result.rmse))
    written = np.transpose(rasterio.transform.xy(result.grid.transform, rows, cols))
    pixels_off = np.abs(result.abundances[rows, cols, :2] * span + least - written) / result.grid.transform.a
    assert pixels_off.mean() < 0.5
    assert np.quantile(pixels_off, 0.99) < 1.5
    assert run.record["pixels"]["masked"] == {"haze or aerosol": 21}


def test_an_emit_mask_uses_only_its_flags(tmp_path):
    cube, mask = write_emit(tmp_path / "emit.nc"), write_emit(tmp_path / "mask.nc")
    bands, expected = np.zeros((10, 12, 3)), TRUTH.copy()
    bands[..., 1], bands[0, :, 0], bands[:, 0, 2] = 0.9, 1, 1
    expected[0] = expected[:, 0] = np.nan
    with h5py.File(mask, "r+") as file:
        file["mask"], file["sensor_band_parameters/mask_bands"] = bands, ["Cloud flag", "AOD550", "Aggregate Flag"]
    assert_unmixes(cube, expected, mask=mask)
    assert "--mask" in command(mask, status=1)


def write_emit_mask(path):
    """Each band marks the row of its own number, and the aggregate has all of the older flags."""
    names = ["Cloud Flag", "Cirrus Flag", "Water Flag", "Spacecraft Flag", "Dilated Cloud Flag", "AOD550"]
    names += ["SpecTf-Cloud Probability", "SpecTf-Cloud Flag", "SpecTf-Buffer Distance", "Aggregate Flag"]
    values = np.repeat(np.eye(10)[:, None], 12, axis=1)
    values[:, :, 9], values[:, :, 8] = values[:, :, :6].max(axis=2), 4 * values[:, :, 8] - 1
    with h5py.File(write_emit(path), "r+") as file:
        file["mask"], file["sensor_band_parameters/mask_bands"] = values, names
    return path


def rows_left_out(cube, **options):
    return np.flatnonzero(~unmix.solve(cube, library(), **options).valid.any(axis=1)).tolist()


def test_an_emit_mask_takes_the_best_cloud_flag_or_those_that_are_chosen(tmp_path):
    cube, mask = write_emit(tmp_path / "emit.nc"), write_emit_mask(tmp_path / "mask.nc")
    for flags, rows in [(None, [1, 2, 3, 5, 7, 8]), (["cloud"], [0]), (["Dilated Cloud Flag", "spectf"], [4, 7])]:
        assert rows_left_out(cube, mask=mask, mask_flags=flags) == rows
    with pytest.raises(unmix.UnmixError, match=r"no flag 'snow'.*cloud, cirrus, water"):
        rows_left_out(cube, mask=mask, mask_flags="snow")
    for other in (np.ones((10, 12)), write_tiff(tmp_path / "mask.tif", np.ones((10, 12, 1))), None):
        with pytest.raises(unmix.UnmixError, match=r"`mask_flags`.*quality layer"):
            rows_left_out(cube, mask=other, mask_flags="cloud")


def test_emit_finds_its_own_mask_and_keeps_its_water(tmp_path):
    cube = write_emit(tmp_path / "EMIT_L2A_RFL_001_20220827T060753_2223904_013.nc")
    write_emit_mask(tmp_path / "EMIT_L2A_MASK_002_20220827T060805_2223904_014.nc")
    assert rows_left_out(cube) == []
    write_emit_mask(tmp_path / "EMIT_L2A_MASK_002_20220827T060753_2223904_013.nc")
    assert rows_left_out(cube) == [1, 3, 5, 7, 8]
    assert rows_left_out(unmix.open_cube(cube).crop((2, 0, 5, 5))) == [1, 3]


def write_aviris_netcdf(path, pixels=PIXELS, **storage):
    with h5py.File(path, "w") as file:
        cube = file.create_dataset("reflectance/reflectance", data=pixels.transpose(2, 0, 1).astype("f4"), **storage)
        cube.attrs["_FillValue"] = np.float32(-9999)
        file["reflectance/wavelength"], file["reflectance/fwhm"] = WAVELENGTHS, np.full(40, 50.0)
        file["transverse_mercator"] = 0
        file["transverse_mercator"].attrs.update(
            spatial_ref=CRS.from_epsg(32611).wkt, GeoTransform="500000 15 0 4100000 0 -15"
        )
    return path


def test_aviris_netcdf(tmp_path):
    pixels, truth = PIXELS.copy(), TRUTH.copy()
    pixels[0], truth[0] = -9999, np.nan
    grid = assert_unmixes(write_aviris_netcdf(tmp_path / "av3.nc", pixels), truth).grid
    assert (grid.transform, grid.crs.to_epsg()) == (TRANSFORM, 32611)


def test_aviris_radiance_goes_through_its_lookup_table(tmp_path):
    path = write_aviris_netcdf(tmp_path / "av3.nc")
    sample, line = np.mgrid[1:13, 1:11]
    line[0, 0], line[0, 1], line[3], sample[3] = 0, -9999, -line[3], -sample[3]
    with h5py.File(path, "r+") as file:
        file.move("reflectance", "radiance")
        file.move("radiance/reflectance", "radiance/radiance")
        file["geolocation_lookup_table/line"], file["geolocation_lookup_table/sample"] = line, sample
    placed, expected = assert_unmixes(path).on_map(), TRUTH.transpose(1, 0, 2).copy()
    expected[0, :2] = np.nan
    np.testing.assert_allclose(placed.abundances, expected, atol=1e-5)
    assert placed.grid.transform == TRANSFORM


def test_aviris_reflectance_that_is_on_the_map_is_not_placed_again(tmp_path):
    with h5py.File(write_aviris_netcdf(tmp_path / "av3.nc"), "r+") as file:
        file["geolocation_lookup_table/line"] = file["geolocation_lookup_table/sample"] = np.full((10, 12), 99)
    assert unmix.open_cube(tmp_path / "av3.nc").grid.transform == TRANSFORM


@pytest.mark.parametrize("layout", ["GRIDS", "SWATHS"])
def test_tanager(tmp_path, layout):
    path, pixels, truth = tmp_path / "scene.h5", PIXELS.copy(), TRUTH.copy()
    pixels[0], pixels[..., 7], truth[:4] = -9999, 3, np.nan
    with h5py.File(path, "w") as file:
        fields = file.create_group(f"HDFEOS/{layout}/HYP/Data Fields")
        cube = fields.create_dataset("surface_reflectance", data=pixels.transpose(2, 0, 1), dtype="f4", compression=1)
        cube.attrs.update(wavelengths=WAVELENGTHS, fwhm=[6.0] * 40, good_wavelengths=np.arange(40) != 7)
        fields["beta_cloud_mask"], fields["beta_cirrus_mask"] = (np.mgrid[:10, :12][0] == [[[2]], [[3]]]).astype("u1")
        fields["surface_reflectance_uncertainty"] = np.full((40, 10, 12), 0.25)
        fields["nodata_pixels"] = (np.mgrid[:10, :12][0] == 1).astype("u1")
        fields.parent.attrs["epsg_code"] = 32611
        corners = "UpperLeftPointMtrs=(500000.00,4100000.00)\n\t\tLowerRightMtrs=(500180.00,4099850.00)"
        file["HDFEOS INFORMATION/StructMetadata.0"] = np.bytes_(corners)
    grid = assert_unmixes(path, truth).grid
    assert (grid.transform, grid.crs) == ((TRANSFORM, CRS.from_epsg(32611)) if layout == "GRIDS" else (None, None))
    errors = unmix.open_cube(f'HDF5:"{path}"://HDFEOS/{layout}/HYP/Data_Fields/surface_reflectance_uncertainty')
    assert (errors.read()[5, 5, 5], errors.bands.wavelengths[0], errors.files) == (0.25, 420.5, (path,))


@pytest.mark.parametrize("window", [None, (5, 7, 30, 40)])
def test_blocks_split_no_compressed_chunk(tmp_path, window):
    cube = unmix.open_cube(write_aviris_netcdf(tmp_path / "a.nc", scene(50, 60)[0], chunks=(5, 8, 16), compression=1))
    cube = cube.crop(window) if window else cube
    for size in (1, 300, 1100):
        blocks, touched = [block.moved(*cube.origin) for block in cube.blocks(size)], []
        for block in blocks:
            touched += {(row // 8, col // 16) for row in range(*block.ranges[0]) for col in range(*block.ranges[1])}
        assert len(touched) == len(set(touched))
        assert sum(block.height * block.width for block in blocks) == cube.shape[0] * cube.shape[1]


@pytest.mark.parametrize("chunks", [(1, 10, 12), (7, 6, 5)])
def test_chunks_too_large_to_stack_are_decompressed_once(tmp_path, monkeypatch, chunks):
    monkeypatch.setattr(compressed, "MAX_CHUNK_STACK_BYTES", 100)
    values_read, read_bands = [], variables.VariableSource.read_bands

    def counting(*arguments):
        values_read.append((values := read_bands(*arguments)).size)
        return values

    with unmix.open_cube(write_aviris_netcdf(tmp_path / "a.nc", chunks=chunks, compression=1)) as cube:
        assert_unmixes(pickle.loads(pickle.dumps(cube)))
    monkeypatch.setattr(variables.VariableSource, "read_bands", counting)
    assert_unmixes(tmp_path / "a.nc", block_pixels=12)
    assert sum(values_read) == PIXELS.size


def test_neon(tmp_path):
    with h5py.File(tmp_path / "neon.h5", "w") as file:
        group, stored = file.create_group("SITE/Reflectance"), np.round(PIXELS * 1e4).astype("i2")
        stored[..., 19:21] = 15000
        group.attrs["Band_Window_1_Nanometers"] = [1340, 1445]
        group.create_dataset("Reflectance_Data", data=stored).attrs.update(
            Scale_Factor=[1e4], Data_Ignore_Value=[-9999]
        )
        group["Metadata/Spectral_Data/Wavelength"] = WAVELENGTHS
        group["Metadata/Coordinate_System/EPSG Code"] = "32611"
        group["Metadata/Coordinate_System/Map_Info"] = "UTM, 1, 1, 500000, 4100000, 15, 15, 11, North, WGS-84, 0"
    result = assert_unmixes(tmp_path / "neon.h5")
    assert (result.grid.transform, result.library.factor) == (TRANSFORM, 1)
    assert "Left out bands 20-21: declared bad." in result.notes


def test_prisma(tmp_path):
    with h5py.File(tmp_path / "prisma.he5", "w") as file:
        for detector, bands, most in [("Vnir", slice(0, 12), 1.0), ("Swir", slice(12, 40), 0.8)]:
            counts = np.pad((PIXELS[..., bands] - 0.01) / (most - 0.01) * 65535, ((0, 0), (0, 0), (0, 2)))[..., ::-1]
            file[f"HDFEOS/SWATHS/PRS_L2D_HCO/Data Fields/{detector.upper()}_Cube"] = counts.transpose(0, 2, 1).astype(
                "u2"
            )
            file.attrs[f"List_Cw_{detector}"] = centres = np.pad(WAVELENGTHS[bands], (0, 2))[::-1]
            file.attrs[f"List_Fwhm_{detector}"] = 50.0 * (centres > 0)
            file.attrs.update({f"L2Scale{detector}Min": 0.01, f"L2Scale{detector}Max": most})
        file.attrs.update(Epsg_Code=32632, Product_ULcorner_easting=1015, Product_LRcorner_easting=1015 + 11 * 30)
        top, bottom = np.float32([4194400.2, 4194400.2 - 9 * 30])  # rounded to half and a quarter of a metre
        file.attrs.update(Product_ULcorner_northing=top, Product_LRcorner_northing=bottom)
    result = assert_unmixes(tmp_path / "prisma.he5")
    assert tuple(result.grid.transform)[:6] == (30, 0, 1000, 0, -30, 4194415)
    np.testing.assert_allclose(result.library.bands.wavelengths, WAVELENGTHS)


def write_enmap(folder, level="L2A", ending="TIF", background=-32768):
    stored = np.round(PIXELS * 1e4)
    stored[..., 20:23] = stored[0] = background
    image = folder / f"ENMAP01-{level}-SPECTRAL_IMAGE.{ending}"
    bands = "".join(
        f'<bandID number="{number}"><wavelengthCenterOfBand>{nm}</wavelengthCenterOfBand><FWHMOfBand>9</FWHMOfBand>'
        "<GainOfBand>0.0001</GainOfBand><OffsetOfBand>0</OffsetOfBand></bandID>"
        for number, nm in enumerate(WAVELENGTHS, 1)
    )
    metadata = folder / f"ENMAP01-{level}-METADATA.XML"
    metadata.write_text(f"<level_X><specific><bandCharacterisation>{bands}</bandCharacterisation></specific></level_X>")
    return write_tiff(image, stored, "int16" if background else "uint16"), metadata


@pytest.mark.parametrize("ending", ["TIF", "GEOTIFF"])
def test_enmap(tmp_path, ending):
    truth = TRUTH.copy()
    truth[0] = np.nan
    for path in (*write_enmap(tmp_path, ending=ending), tmp_path):
        result = assert_unmixes(path, truth)
        assert (result.library.factor, result.notes[-1]) == (1, "Left out bands 21-23: empty.")


def test_enmap_radiance_has_a_background_of_zero(tmp_path):
    cube = unmix.open_cube(write_enmap(tmp_path, "L1C", background=0)[0])
    assert cube.format == "EnMAP L1C"
    assert np.isnan(cube.read()[..., 0]).sum(axis=1).tolist() == [12] + [0] * 9


def test_enmap_as_its_zip(tmp_path, monkeypatch):
    files, archive = write_enmap(tmp_path), tmp_path / "ENMAP01.ZIP"
    expected = unmix.open_cube(files[0]).read()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as packed:
        for file in (*files, write_tiff(tmp_path / "ENMAP01-L2A-QL_VNIR.TIF")):
            packed.write(file, f"ENMAP01/{file.name}")
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    with unmix.open_cube(archive) as cube, pickle.loads(pickle.dumps(cube)) as copy:
        assert (cube.format, cube.files, cube.bands.wavelengths[0]) == ("EnMAP L2A", (archive,), 420.5)
        np.testing.assert_array_equal(copy.read(), expected)
    assert not list((tmp_path / "temporary").iterdir())


def test_enmaps_real_band_table(data, tmp_path):
    (tmp_path / "E-L2A-METADATA.XML").write_text(f"<a>{data('potsdam/enmap_band_table.xml').read_text()}</a>")
    cube = unmix.open_cube(write_tiff(tmp_path / "E-L2A-SPECTRAL_IMAGE.TIF", np.ones((1, 1, 224)), "int16"))
    in_tags = unmix.open_cube(data("potsdam/cube.tif")).bands.wavelengths  # in the detectors' order
    np.testing.assert_allclose(cube.bands.wavelengths, np.sort(in_tags))


def test_desis(tmp_path):
    write_tiff(tmp_path / "DESIS-HSI-L1C-SPECTRAL_IMAGE.tif", np.round((PIXELS - 0.3) * 1e4), "int16")
    bands = "".join(
        f"<band><bandNumber>{number}</bandNumber><wavelengthCenterOfBand>{nm}</wavelengthCenterOfBand>"
        "<wavelengthWidthOfBand>3.5</wavelengthWidthOfBand><gainOfBand>1e-4</gainOfBand>"
        "<offsetOfBand>0.3</offsetOfBand></band>"
        for number, nm in enumerate(WAVELENGTHS, 1)
    )
    other = "<interiorOrientation><band><bandNumber>1</bandNumber></band></interiorOrientation>"
    text = f"<hsi_doc>{other}<bandCharacterisation>{bands}</bandCharacterisation></hsi_doc>"
    (tmp_path / "DESIS-HSI-L1C-METADATA.xml").write_text(text)
    cube = unmix.open_cube(tmp_path)
    assert (cube.format, cube.bands.fwhm[0], cube.bands.wavelengths[-1]) == ("DESIS L1C", 3.5, 2370.5)
    np.testing.assert_allclose(cube.read(), PIXELS, atol=1e-4)


def test_aviris_classic(tmp_path):
    wavelengths, gains = np.linspace(380, 2500, 224), np.repeat([50.0, 100.0], [160, 64])
    pixels = scene(2, 614, spectra=spectra_at(wavelengths))[0]
    table = "".join(f"{nm}\t9.8\t0.9\t0.5\t{channel}\n" for channel, nm in enumerate(wavelengths, 1) if channel != 33)
    (tmp_path / "f97.c.spc").write_text("FILE spectral\n-----\n" + table)
    (tmp_path / "f97.c.gain").write_text("".join(f"{gain} {channel}\n" for channel, gain in enumerate(gains, 1)))
    for name, factor, level in [("f97_sc01.c.img", gains, 100), ("f97_sc01.a.rfl", 1e4, 1)]:
        (tmp_path / name).write_bytes(np.round(pixels * level * factor).astype(">i2").tobytes())
        cube = unmix.open_cube(tmp_path / name)
        np.testing.assert_allclose(cube.read(), pixels * level, atol=2e-4 * level)
        np.testing.assert_allclose(cube.bands.wavelengths, wavelengths)
        assert np.flatnonzero(~cube.bands.good).tolist() == [32]


@pytest.mark.parametrize("compress", [None, "deflate"])
@pytest.mark.parametrize("tiled", [False, True])
@pytest.mark.parametrize("interleave", ["pixel", "band"])
def test_geotiff_layouts(tmp_path, interleave, tiled, compress):
    pixels, truth = scene(40, 50)
    layout = {"tiled": True, "blockxsize": 16, "blockysize": 16} if tiled else {}
    path = write_tiff(tmp_path / "a.tif", pixels * 1e4, interleave=interleave, compress=compress, **layout)
    with rasterio.open(path, "r+") as tiff:
        tiff.scales = [1e-4] * 40
        for band, nm in enumerate(WAVELENGTHS, 1):
            tiff.update_tags(band, wavelength=nm / 1000)
    result = assert_unmixes(path, truth[3:33, 5:45], window=(3, 5, 30, 40), block_pixels=300)
    assert result.library.factor == 1
    np.testing.assert_allclose(result.library.bands.wavelengths, WAVELENGTHS)


@pytest.mark.parametrize("layout", [{}, {"tiled": True}, {"compress": "deflate"}, {"interleave": "band"}])
def test_a_truncated_tiff_is_not_read_as_zeros(tmp_path, layout):
    path = write_tiff(tmp_path / "a.tif", scene(300, 20)[0], **layout)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(unmix.UnmixError, match=r"a\.tif"):
        unmix.solve(path, library())


def test_a_tiff_with_a_mask_band(tmp_path):
    path, truth = write_tiff(tmp_path / "a.tif"), TRUTH.copy()
    truth[:2] = np.nan
    with rasterio.open(path, "r+") as tiff:
        tiff.write_mask(np.isfinite(truth[..., 0]))
    assert_unmixes(path, truth)


def test_unknown_files_are_refused(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["cube"] = PIXELS
    (tmp_path / "a.raw").write_bytes(bytes(999))
    (tmp_path / "empty.tif").touch()
    for name, message in [
        ("a.h5", "known product"),
        ("a.raw", "a.hdr"),
        ("empty.tif", "empty"),
        ("b", "no such"),
        ("", "folder"),
    ]:
        assert message in command(tmp_path / name, status=1)


@pytest.mark.parametrize("folder", ["instruments", "libraries", "gdal", "headers", "hysu"])
def test_every_real_file_is_described(data, folder):
    refused = {"rotation.hdr": "2 bytes", "rotation.img": "2 bytes", "library_berlin.csv": "library_berlin.sli"}
    for path in data(folder).iterdir():
        assert refused.get(path.name, "Format") in command("info", path, status=path.name in refused)


def test_real_fill(data):
    crops = "instruments/ang2014", "instruments/ang2015"
    assert "no valid pixels" in command(data(crops[0] + "0912t192359_corr_v1c_img_400-410_10-20.hdr"), status=1)
    assert "60.0% of the pixels: undeclared fill" in command(
        "info", data(crops[1] + "0422t163638_corr_v1e_img_4000-4010_550-560.img")
    )


def test_potsdam_keeps_its_position_and_its_black_water(data, tmp_path):
    command(data("potsdam/cube.tif"), "-e", 3, "-o", tmp_path, "--no-report")
    with rasterio.open(data("potsdam/cube.tif")) as cube, rasterio.open(tmp_path / "abundances.tif") as maps:
        assert (maps.crs, maps.transform) == (cube.crs, cube.transform)
    assert np.isfinite(read_map(tmp_path / "abundances.tif")).all()
