"""Damaged files may be read or refused, but no other error may come out."""

import contextlib
import random

import numpy as np
import pytest
from building import MAP_INFO, NAMES, SPECTRA, WAVELENGTHS, braces, write_csv, write_envi

import unmix

TOKENS = [*"{},=;\n\t\"'-.e0#\0µ%: ", "", "nan", "inf", "1e999", "-1", "9" * 30, "\r", "1,5", "sep=", "²", "١"]


def damaged(text, chance):
    for _ in range(chance.randint(1, 4)):
        lines = text.split("\n")
        line = chance.randrange(len(lines))
        start = chance.randint(0, min(len(lines[line]), 80))
        match chance.randrange(6):
            case 0:
                del lines[line]
            case 1:
                lines.insert(chance.randrange(len(lines)), lines[line])
            case 2:
                lines = [*lines[:line], lines[line][:start]]
            case _:
                lines[line] = lines[line][:start] + chance.choice(TOKENS) + lines[line][start + chance.randint(0, 6) :]
        text = "\n".join(lines)
    return text


def cube_header(folder):
    lists = {name: braces(np.ones(40)) for name in ("fwhm", "bbl", "data_gain_values")}
    return write_envi(
        folder, map_info=MAP_INFO, reflectance_scale_factor=1, data_ignore_value=-9999, header_offset=0, **lists
    )


def library_header(folder):
    (folder / "cube.csv").write_text("name,class\nleaf,a\nsoil,b\nlake,b\n")
    return write_envi(folder, SPECTRA[..., None], spectra_names=braces(NAMES), wavelength=braces(WAVELENGTHS))


def text_file(text):
    def write(folder):
        (folder / "x_Wavelengths.txt").write_text("x Record=1: Wavelengths\n0.4\n0.5\n0.6\n")
        (folder / "a.txt").write_text(text)
        return folder / "a.txt"

    return write


SAMPLES = {
    "cube header": cube_header,
    "library header": library_header,
    "columns": lambda folder: write_csv(folder / "a.csv", SPECTRA[:, :4].round(2), wavelengths=WAVELENGTHS[:4]),
    "rows": text_file("name;class;400;500;600\na;x;0,1;0,2;0,3\nb;y;0,3;0,2;0,1\n"),
    "band numbers": text_file("band,a\n1,0.1\n2,0.2\n3,0.3\n"),
    "plot": text_file("ENVI ASCII Plot File\nColumn 1: W\nColumn 2: a\n400 0.1\n500 0.2\n"),
    "USGS": text_file("splib07a Record=2: Clay BECKa AREF\n0.1\n0.2\n0.3\n"),
    "ECOSTRESS": text_file("Name: a\nX Units: micrometers\nY Units: percent\n\n0.4 10\n0.5 20\n"),
}


def esri_header(folder):
    (folder / "a.bil").write_bytes(bytes(48))
    keys = "BYTEORDER I\nLAYOUT BIL\nNROWS 2\nNCOLS 4\nNBANDS 3\nNBITS 16\nULXMAP 5\nULYMAP 9\nXDIM 2\nYDIM 2"
    return folder / "a.hdr", keys + "\nNODATA 0\nWAVELENGTHS\n400\n500\n600\nWAVELENGTHS_END", folder / "a.hdr"


def aux_xml(folder):
    band = '<PAMRasterBand band="1">\n<Scale>2</Scale>\n<NoDataValue>0</NoDataValue>\n<Description>a</Description>\n'
    tags = '<Metadata>\n<MDI key="fwhm">5</MDI>\n<MDI key="bbl">0</MDI>\n</Metadata>\n'
    return folder / "cube.img.aux.xml", f"<PAMDataset>\n{band}{tags}</PAMRasterBand>\n</PAMDataset>", write_envi(folder)


def landsat_mtl(folder):
    keys = ["SUN_ELEVATION", "REFLECTANCE_MULT_BAND_1", "REFLECTANCE_ADD_BAND_1"]
    keys += ["CORNER_UL_LON_PRODUCT", "CORNER_UL_LAT_PRODUCT"]
    name = "LC08_L1TP_041036_20220101"
    cube = write_envi(folder, np.ones((2, 2, 3)), "<u2", name=name, map_info=MAP_INFO)
    return folder / f"{name}_MTL.txt", "".join(f"{key} = 0.5\n" for key in keys), cube


@pytest.mark.parametrize("sample", [esri_header, aux_xml, landsat_mtl])
def test_only_unmix_errors_come_out_of_sidecars(tmp_path, sample):
    (path, original, cube), chance, opened = sample(tmp_path), random.Random(0), 0
    for _ in range(200):
        path.write_text(damaged(original, chance), encoding="utf-8")
        with contextlib.suppress(unmix.UnmixError):
            unmix.open_cube(cube).read()
            opened += 1
    assert 0 < opened < 200


@pytest.mark.parametrize("kind", SAMPLES)
def test_only_unmix_errors_come_out(tmp_path, kind):
    path, chance, opened = SAMPLES[kind](tmp_path), random.Random(kind), 0
    original = path.read_text()
    for _ in range(400):
        path.write_text(damaged(original, chance), encoding="utf-8")
        with contextlib.suppress(unmix.UnmixError):
            if kind == "cube header":
                unmix.open_cube(path).read()
            else:
                unmix.read_library(path).resample(unmix.Bands(40, WAVELENGTHS))
            opened += 1
    assert 0 < opened < 400
