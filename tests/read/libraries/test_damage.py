"""Damaged libraries may be read or refused, but no other error may come out."""

import contextlib
import random

import pytest

import unmix

SAMPLES = {
    "long.csv": "id,nm,value,fwhm,class\n1,400,.1,9,a\n1,500,.2,9,a\n2,400,.3,9,b\n2,500,.4,9,b\n",
    "named long.csv": "id,band,value\n1,B2,.1\n1,B8,.2\n2,B2,.3\n2,B8,.4\n",
    "rows.csv": "system:index,B11,B2,B8,NDVI705,name\n0,.2,.1,.4,.6,a\n1,.4,.2,.3,.1,b\n",
    "years.csv": "name,2019,400,410,420\na,7,.1,.2,.3\nb,8,.3,.2,.1\n",
    "columns.csv": "band,a,b\nclass,x,y\nRed,.1,.3\nNIR,.2,.4\n",
    "roi.txt": "; ROI name: a\n; ROI npts: 2\n; ID X Y B1 B2\n1 4 5 .1 .2\n2 5 5 .3 .4\n",
    "a.sig": "data=\n400 9 1 11\n500 9 2 22\n490 9 2 22\n600 9 3 33\n",
    "a.sed": "Data:\nWvl\tRad. (Ref.)\tRad. (Target)\n400\t9\t1\n500\t8\t2\n",
    "a.asc": " 2\n 400.0 0.1\n 500.0 0.2\n\n\n\n A.ASC\n\n ID\n",
}
PIECES = [*',;\n\t"-.e0#B ', "", "nan", "inf", "1e999", "9" * 30, "²", "nm", "band"]


@pytest.mark.parametrize("name", SAMPLES)
def test_only_unmix_errors_come_out(tmp_path, name):
    chance, opened, trials = random.Random(name), 0, 150
    for _ in range(trials):
        text = SAMPLES[name]
        for _ in range(chance.randint(1, 3)):
            start = chance.randrange(len(text))
            text = text[:start] + chance.choice(PIECES) + text[start + chance.randint(0, 5) :]
        (tmp_path / name).write_text(text, encoding="utf-8")
        with contextlib.suppress(unmix.UnmixError):
            library = unmix.read_library(tmp_path / name)
            opened += 1
            library.resample(unmix.Bands(4, names=("B2", "B3", "B4", "B8")))
    assert 0 < opened < trials
