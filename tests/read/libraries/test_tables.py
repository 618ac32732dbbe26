import csv
import itertools
from dataclasses import replace

import numpy as np
import openpyxl
import pytest
from building import NAMES, SPECTRA, WAVELENGTHS, library

import unmix
from unmix.data.library_files import write_envi_library, write_table


@pytest.fixture
def read(tmp_path):
    def read_table(table):
        text = table if isinstance(table, str) else "".join(",".join(map(str, row)) + "\n" for row in table)
        (tmp_path / "a.csv").write_text(text, encoding="utf-8")
        return unmix.read_library(tmp_path / "a.csv")

    return read_table


def assert_is_the_library(found, names=NAMES):
    assert found.names == names
    np.testing.assert_allclose(found.spectra, SPECTRA)
    np.testing.assert_allclose(found.bands.wavelengths, WAVELENGTHS)


def long_rows(by_wavelength=False):
    rows = [
        {
            "ID": i,
            "wavelength": nm,
            "reflectance": value,
            "Category": NAMES[i],
            "lat": 52.1 + i,
            "sd": round(value / 9, 2),
        }
        for i in range(3)
        for nm, value in zip(WAVELENGTHS, SPECTRA[i], strict=True)
    ]
    rows = sorted(rows, key=lambda row: row["wavelength"]) if by_wavelength else rows
    return [row | {"": number} for number, row in enumerate(rows)]


def table_of(rows, columns):
    return [columns, *([row[column] for column in columns] for row in rows)]


@pytest.mark.parametrize("by_wavelength", [False, True])
def test_long_tables_in_any_order(read, by_wavelength):
    rows = long_rows(by_wavelength)
    for columns in itertools.permutations(["ID", "wavelength", "reflectance", "Category"]):
        assert_is_the_library(read(table_of(rows, columns)))
    found = read(table_of(rows, ["", "sd", "lat", "wavelength", "reflectance", "Category"]))
    assert_is_the_library(found)
    assert found.column("lat") == ("52.1", "53.1", "54.1")
    assert_is_the_library(read(table_of(rows, ["ID", "wavelength", "reflectance"])), ("0", "1", "2"))


def test_long_tables_shuffled_or_with_replicates(read):
    rows = long_rows()
    shuffled = [rows[index] for index in np.random.default_rng(0).permutation(len(rows))]
    assert_is_the_library(read(table_of(shuffled, ["Category", "wavelength", "reflectance"])).select(NAMES))
    twice = read(table_of(rows + rows, ["Category", "wavelength", "reflectance"]))
    assert twice.names == NAMES * 2
    np.testing.assert_allclose(twice.spectra, np.vstack([SPECTRA] * 2))


NAN = np.nan


@pytest.mark.parametrize(
    ("text", "names", "spectra", "bands"),
    [
        # Long
        ("name,variable,value\na,X400,1\nb,X400,3\na,X500,2\nb,X500,4\n", "ab", [[1, 2], [3, 4]], [400, 500]),
        ("plot,band,value\na,B2,1\na,B8A,2\nb,B8A,4\nb,B2,3\n", "ab", [[1, 2], [3, 4]], ("B2", "B8A")),
        ("id,nm,value\na,400,5\na,500,6\nb,400,7\nb,500,8\nTotal,1800,26\n", "ab", [[5, 6], [7, 8]], [400, 500]),
        ("id,band,value\na,1,5\na,2,6\nb,1,7\nb,2,8\n", "ab", [[5, 6], [7, 8]], None),
        ("name,wl,albedo\na,400,1\na,600,3\nb,500,4\nb,600,6\n", "ab", [[1, 2, 3], [NAN, 4, 6]], [400, 500, 600]),
        ("id,name,nm,reflectance\n7,a,400,1\n7,a,500,2\n", "a", [[1, 2]], [400, 500]),
        ("name;nm;value\na;400;0,5\na;500;1,5\nb;400;2,5\nb;500;3\n", "ab", [[0.5, 1.5], [2.5, 3]], [400, 500]),
        # Digits in the headings of other fields
        ("name,NDVI705,plot_2019,lat,lon,400,500\na,.5,3,52.1,13.2,1,2\n", "a", [[1, 2]], [400, 500]),
        ("name,2019,400,410,420,2020\na,9,1,2,3,9\n", "a", [[1, 2, 3]], [400, 410, 420]),
        ("name,R2,400,500,600,x1\na,9,1,2,3,9\n", "a", [[1, 2, 3]], [400, 500, 600]),
        ("name,Rrs_443,Rrs_490,Rrs_560,depth_10\na,1,2,3,9\n", "a", [[1, 2, 3]], [443, 490, 560]),
        ("date,name,unit,400,500\n1/2/20,a,nm,1,2\n1/2/20,b,nm,3,4\n", "ab", [[1, 2], [3, 4]], [400, 500]),
        ("nm,a,b\nNDVI705,.3,.4\n400,1,3\n500,2,4\n", "ab", [[1, 2], [3, 4]], [400, 500]),
        ("id,480,560\n1,1,2\n2,3,4\n3,5,6\n", "123", [[1, 2], [3, 4], [5, 6]], [480, 560]),
        ("480,560\n1,3\n3,5\n7,6\n", None, [[1, 3], [3, 5], [7, 6]], [480, 560]),
        ("480,1\n560,2\n860,5\n", None, [[1, 2, 5]], [480, 560, 860]),
        ("name,400,500\n,,\n,-,-\na,1,2\n", "a", [[1, 2]], [400, 500]),
        ("a,0.1,0.7,0.2\nb,0.3,0.1,0.4\n", "ab", [[0.1, 0.7, 0.2], [0.3, 0.1, 0.4]], None),
        # Named bands
        (
            'system:index,B11,B2,NDVI,QA60,label,.geo\n0_0,1,2,.5,0,a,"{""type"":""Point"",""coordinates"":[1,2]}"\n',
            "a",
            [[1, 2]],
            ("B11", "B2"),
        ),
        ("index,SR_B4,SR_B5,ST_B10\n0,1,2,9\n1,3,4,9\n2,5,6,9\n", "012", [[1, 2], [3, 4], [5, 6]], ("SR_B4", "SR_B5")),
        ("blue,class,green,id,nir\n1,a,2,7,3\n", "a", [[1, 2, 3]], ("blue", "green", "nir")),
        ("band,a,b\nRed,1,3\nRed edge,2,4\n", "ab", [[1, 2], [3, 4]], ("Red", "Red edge")),
        (",a,b\nB2,1,3\nB8,2,4\n", "ab", [[1, 2], [3, 4]], ("B2", "B8")),
        ("name,Band 1,Band 2\na,1,2\n", "a", [[1, 2]], None),
        ("name,B450,B550\na,1,2\n", "a", [[1, 2]], [450, 550]),
        # Spectra that are named like bands
        ("nm,red,green,blue\n400,1,3,5\n500,2,4,6\n", ["red", "green", "blue"], [[1, 2], [3, 4], [5, 6]], [400, 500]),
        ("x,B1,B2\n400,1,3\n500,2,4\n600,1,1\n", ["B1", "B2"], [[1, 2, 1], [3, 4, 1]], [400, 500, 600]),
        ("nm,value,lamp\n400,1,A\n500,2,A\n600,3,B\n700,4,B\n", ["value"], [[1, 2, 3, 4]], [400, 500, 600, 700]),
    ],
)  # fmt: skip
def test_layouts(read, text, names, spectra, bands):
    found = read(text)
    assert names is None or found.names == tuple(names)
    np.testing.assert_allclose(found.spectra, spectra)
    assert (found.bands.names if found.bands.wavelengths is None else found.bands.wavelengths.tolist()) == bands


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,green,dry,soil\np0,0.1,0.4,0.5\np1,0.2,0.2,0.6\n", "none of its headings"),
        ("leaf,soil,lake\n0.1,0.4,0.5\n0.7,0.2,0.1\n0.2,0.2,0.6\n", "fractions"),
        ("id,em1,em2\n1,10,90\n2,35,65\n3,50,50\n", "fractions"),
        ("id,lat,lon\n1,52.1,13.2\n2,52.3,13.1\n3,52.2,13.7\n", "coordinates"),
        ("x,y,class\n500010,4100020,a\n500400,4100900,b\n500090,4100100,b\n", "coordinates"),
        ("plot,height,biomass\n1,3.5,20\n2,4.5,28\n3,1.5,11\n", "a record in each row"),
        ("name,2018,2019,2020\na,1,2,3\nb,3,2,1\n", "by year"),
        ("id,nm,up,down\na,400,1,2\na,500,2,3\nb,400,3,4\nb,500,4,6\n", "no one column of values"),
        ("nm,value\n400,1\n500,2\n500,3\n400,4\n600,1\n", "which spectrum each row belongs to"),
        ("id,nm,value\na,400,1\na,5OO,2\na,600,1\nb,400,3\nb,600,4\n", "Line 3 has '5OO'"),
        ("".join(f"{360 + 10 * n} 9.6 0.08 0.12 {n}\n" for n in range(1, 9)), "AVIRIS's bands"),
        ("name,400,5OO,600\na,1,2,3\nb,1,2,3\n", "'5OO' where a number"),
    ],
)
def test_other_tables_are_refused(read, text, message):
    with pytest.raises(unmix.UnmixError, match=message):
        read(text)


ROIS = "; Number of ROIs: 2\n; File Dimension: 9 x 9\n" + "".join(
    f";\n; ROI name: {name}\n; ROI rgb value: {{0, 255, 0}}\n; ROI npts: {count}\n"
    for name, count in [("dry grass", 2), ("soil", 1)]
)


@pytest.mark.parametrize(
    "table",
    [
        ";  ID  X  Y  Map X  Map Y  B1  B2\n 1 4 5 10 20 0.1 0.2\n 2 5 5 11 20 0.3 0.4\n\n 1 7 7 9.5 8.5 0.5 0.6\n",
        "File X, File Y, Lat, Lon, B1, B2\n4, 5, 52, 13, 0.1, 0.2\n5, 5, 52, 13, 0.3, 0.4\n7, 7, 52, 13, 0.5, 0.6\n",
    ],
)
def test_envi_roi_exports(read, table):
    found = read(ROIS + table)
    assert (found.column("class"), found.bands.names) == (("dry grass", "dry grass", "soil"), None)
    np.testing.assert_array_equal(found.spectra, [[0.1, 0.2], [0.3, 0.4], [0.5, 0.6]])
    with pytest.raises(unmix.UnmixError, match="declare 3 pixels, but it has 2 rows"):
        read(ROIS + table.rstrip().rpartition("\n")[0])
    with pytest.raises(unmix.UnmixError, match="positions only"):
        read(ROIS + table.replace("B1", "").replace("B2", ""))


@pytest.mark.parametrize(
    "bands",
    [
        unmix.Bands(4, [480, 0, 560, 0]),
        unmix.Bands(4, names=("B8A", "Red edge", "VV", "QA_PIXEL")),
        unmix.Bands(4, names=("first", "second", "third", "Grün")),
        unmix.Bands(4, names=("B1", "B2", "B3", "B4")),
        unmix.Bands(4),
    ],
)
def test_what_is_written_reads_back(tmp_path, bands):
    labels = ["class", "material", "2019", "NDVI705", "B2", "unit", "wavelength", "#", "=x", "depth", "lat"]
    attributes = dict.fromkeys(labels, ("1", "2.5", "")) | {"site": ("a, b", "nm", "Total")}
    written = unmix.Library(SPECTRA[:, :4], NAMES, bands, attributes)
    write_table(tmp_path / "a.csv", written)
    write_envi_library(tmp_path / "b.sli", replace(written, attributes={}))
    for found in map(unmix.read_library, [tmp_path / "b.sli", tmp_path / "a.csv"]):
        assert (found.names, found.bands.names) == (NAMES, bands.names)
        np.testing.assert_array_equal(found.bands.wavelengths, bands.wavelengths)
        np.testing.assert_array_equal(found.spectra, written.spectra)
    assert found.attributes == attributes


def test_classes_are_the_only_row_when_given(tmp_path):
    write_table(tmp_path / "a.csv", replace(library(), attributes={"site": tuple("xyz")}), list("aab"))
    lines = (tmp_path / "a.csv").read_text().split("\n")
    assert [*lines[:2], lines[2][:6]] == ["wavelength_nm,leaf,soil,lake", "class,a,a,b", "420.5,"]


@pytest.mark.parametrize("name", ["australia", "berlin", "clay_nau1", "cuprite", "raman", "silicates"])
def test_real_samples_read_whole_and_in_order(data, name):
    with data(f"truth/{name}/samples.csv").open() as file:
        header, *rows = csv.reader(file)
    found = unmix.read_library(data(f"truth/{name}/samples.csv"))
    assert found.names == tuple(row[0] for row in rows)
    np.testing.assert_array_equal(found.bands.wavelengths, np.array(header[1:], float))
    np.testing.assert_array_equal(found.spectra, np.array([row[1:] for row in rows], float))


@pytest.mark.parametrize(
    "headings",
    [
        "Wavelength 450,550,650,705,850",
        "Reflectance 450 nm,550 nm,650 nm,705 nm,850 nm",
        "450,550,650,Red edge 705,850",
        "R450,R550,peak 650,R705,Refl 850",
        "Blue 450,Green 550,Red 650,Red edge 705,NIR 850",
        "Band 1 (450 nm),Band 2 (550 nm),Band 3 (650 nm),Band 4 (705 nm),Band 5 (850 nm)",
    ],
)
def test_a_word_before_a_wavelength_keeps_its_band(read, headings):
    found = read(f"name,plot 300,{headings},NDVI 900\noak,1,.1,.2,.3,.4,.5,.7\nloam,2,.2,.2,.25,.3,.33,.1\n")
    assert (found.bands.wavelengths.tolist(), found.spectra[0, -1]) == ([450, 550, 650, 705, 850], 0.5)


@pytest.mark.parametrize("in_rows", [False, True])
def test_a_workbook_is_read_as_its_table_is(tmp_path, in_rows):
    book, rows = openpyxl.Workbook(), [["wavelength", *NAMES], *np.column_stack([WAVELENGTHS, SPECTRA.T]).tolist()]
    book.active.append(["Measured in June"])
    sheet = book.create_sheet("spectra")
    for row in [["Field spectra"], [], *(zip(*rows, strict=True) if in_rows else rows)]:
        sheet.append(row)
    book.save(path := tmp_path / "a.xlsx")
    assert_is_the_library(unmix.read_library(path))
    np.testing.assert_allclose(unmix.solve(path, path).abundances, np.eye(3), atol=1e-6)
