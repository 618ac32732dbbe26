"""Composites and change in 140 dates of a forest; and time and memory as the dates and the area grow.

python scripts/benchmark_series.py [--flat]
"""

import sys
import tempfile
from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import Path

import numpy as np
import xarray
from measuring import measure_command, print_table, real_data, unmix_command

import unmix
from unmix.series import difference, steps
from unmix.utils.dates import decimal_year

SERIES = "products/romania_series.nc"
SOIL = {"B3": 1300, "B4": 1900, "B8A": 2800, "B11": 3600}  # a brown soil, as the file stores reflectance
ROAD, FOREST = slice(0, 16), slice(24, 50)
PLACES = [(slice(row, row + 8), slice(col, col + 10)) for row, col in ((18, 2), (40, 2), (16, 32), (34, 28))]
STARTS = (
    ("2018-03-15", "2018-07-01", "2019-09-10", "2020-04-20"),
    ("2016-08-10", "2017-07-01", "2018-11-25", "2020-07-20"),
)
CONSTANTS = {
    (difference, "DEVIATIONS"): (2.5, 3.5),
    (steps, "OUTLYING"): (1, 4),
    (steps, "SPELL"): (0.125, 0.5),
    (steps, "RIDGE"): (0.001, 0.1),
    (steps, "MOST_HARMONICS"): (2, 4),
    (steps, "NEAR_PIXELS"): (500, 2000),
}


def with_patches(folder: Path, starts: Sequence[str]) -> unmix.Batch:
    """The series, with 30% of soil mixed into each place from its own date on."""
    with xarray.open_dataset(real_data(SERIES)) as series:
        series = series.load()
    for place, start in zip(PLACES, starts, strict=False):
        for band, soil in SOIL.items():
            values = series[band].to_numpy()[int(np.sum(series.time < np.datetime64(start))) :, *place]
            values += 0.3 * (soil - values)
    folder.mkdir()
    series.to_netcdf(folder / "series.nc")
    return unmix.run(folder / "series.nc", "builtin:cover", folder / "dates", report=False)


def found_and_dated(batch: unmix.Batch, starts: Sequence[str]) -> list[tuple[float, float]]:
    found = unmix.change(batch, overwrite=True)
    is_lost, when = found.read("significant")[..., 0] < 0, found.read("when")
    years = [decimal_year(date.fromisoformat(start)) for start in starts]
    is_dated = [np.abs(when[place] - year) <= 45 / 365 for place, year in zip(PLACES, years, strict=True)]
    return [(is_lost[place].mean(), dated.mean()) for place, dated in zip(PLACES, is_dated, strict=True)]


def summer(batch: unmix.Batch, year: int) -> unmix.Run:
    return unmix.composite(batch, start=f"{year}-06", end=f"{year}-09", overwrite=True)


def flagged(before: unmix.Run, after: unmix.Run) -> tuple[float, float]:
    """The share of the road's rows that lose green, and that of the forest's in which anything is significant."""
    signs = np.nan_to_num(unmix.change(before, after, overwrite=True).read("significant"))
    return (signs[ROAD, :, 0] < 0).mean(), signs[FOREST].any(axis=2).mean()


def pairs(batch: unmix.Batch) -> Iterator[list[str]]:
    def of(name: str, runs: list[unmix.Run]) -> unmix.Run:
        return unmix.composite(runs, batch.folder.parent / name, overwrite=True)

    def between(first: str, last: str) -> list[unmix.Run]:
        return [run for run in batch.runs.values() if first <= run.record["cube"]["date"] <= last]

    compared = {"The summers of 2016 and 2017": flagged(summer(batch, 2016), summer(batch, 2017))}
    for year in range(2016, 2021):
        runs = between(f"{year}-06", f"{year}-10")
        compared[f"Odd and even dates of {year}'s summer"] = flagged(of("odd", runs[::2]), of("even", runs[1::2]))
    for start, end in (("2017-07-06", "2017-08-05"), ("2017-07-06", "2017-10-19"), ("2018-04-12", "2018-07-01")):
        compared[f"{start} and {end}"] = flagged(*between(start, start), *between(end, end))
    compared["The summer of 2017, and its October"] = flagged(
        summer(batch, 2017), of("fall", between("2017-10", "2017-11"))
    )
    return ([name, f"{road:.1%}", f"{forest:.1%}"] for name, (road, forest) in compared.items())


def growing(folder: Path) -> Iterator[list[str]]:
    """The forest is tiled, and its first 70 dates repeat."""
    with xarray.open_dataset(real_data(SERIES), mask_and_scale=False) as series:
        series = series.load()
    for dates, side in ((20, 200), (200, 200), (20, 632)):
        tiled = series.isel(time=(20 + np.arange(dates)) % 70, y=np.arange(side) % 50, x=np.arange(side) % 50)
        times = np.datetime64("2001-01-01", "ns") + np.arange(dates) * np.timedelta64(16, "D")
        x, y = series.x[0].item() + 20 * np.arange(side), series.y[0].item() - 20 * np.arange(side)
        tiled.assign_coords(time=times, x=x, y=y).drop_encoding().to_netcdf(cube := folder / f"{dates}_{side}.nc")
        out = folder / cube.stem
        commands = [(cube, "-e", "builtin:cover", "-o", out), ("composite", out), ("change", out)]
        measured = [measure_command(unmix_command(*words)) for words in commands]
        yield [f"{dates} dates of {side} × {side}", *(f"{seconds:.1f} s, {peak:.0f} MB" for seconds, peak in measured)]


def flat(plain: unmix.Batch, patched: unmix.Batch) -> Iterator[list[str]]:
    before, after = summer(plain, 2016), summer(plain, 2017)
    for (module, name), values in CONSTANTS.items():
        usual = getattr(module, name)
        for value in values:
            for holder in (module, steps):
                setattr(holder, name, value)
            shares = (*flagged(before, after), *np.mean(found_and_dated(patched, STARTS[0]), axis=0))
            yield [f"{name} {value}", *(f"{share:.1%}" for share in shares)]
        for holder in (module, steps):
            setattr(holder, name, usual)


def main(folder: Path) -> None:
    plain = with_patches(folder / "plain", ())
    patched = {starts: with_patches(folder / starts[0], starts) for starts in STARTS}
    if "--flat" in sys.argv:
        print_table(["Constant", "Road", "Forest", "Found", "Dated"], flat(plain, patched[STARTS[0]]))
        return
    water = [summer(plain, year).read()["water"] for year in range(2015, 2021)]
    print(f"No summer has over {max(map(np.nanmean, water)):.2%} of water.")
    print_table(["Compared", "Green lost in rows 0 to 15", "Flagged in rows 24 to 49"], pairs(plain))
    shares = {
        start: shares
        for starts in STARTS
        for start, shares in zip(starts, found_and_dated(patched[starts], starts), strict=True)
    }
    rows = ([start, *(f"{share:.0%}" for share in shares[start])] for start in sorted(shares))
    print_table(["Soil from", "Found", "Dated within 45 days"], rows)

    words = "-e", "builtin:cover", "-o"
    one, _ = measure_command(unmix_command(f'NETCDF:"{real_data(SERIES)}":2016-08-05', *words, folder / "one"), 3)
    whole, _ = measure_command(unmix_command(real_data(SERIES), *words, folder / "whole"))
    print(f"\nThe series takes {whole:.1f} s, which is {whole / one:.1f} times as long as one date.")
    print_table(["Series", "Unmixing", "`composite`", "`change`"], growing(folder))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
