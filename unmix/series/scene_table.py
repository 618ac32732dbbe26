"""``scenes.csv``: each scene of a batch with its mean fractions, areas and fit."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from unmix.pipeline.single import Run
from unmix.utils.cells import as_csv
from unmix.utils.dates import date_in
from unmix.utils.errors import as_flags
from unmix.utils.settings import PathLike
from unmix.write.folder import Record

MEASURES = ("mean_abundance", "area_m2")


def material_names(runs: Iterable[Run]) -> list[str]:
    """Those of all scenes, which differ where the model chooses spectra for each."""
    return list(dict.fromkeys(material["name"] for run in runs for material in run.record["materials"]))


def by_material(run: Run, measure: str) -> dict[str, float | None]:
    """A material that was not chosen for the scene has 0."""
    known = {material["name"]: material[measure] for material in run.record["materials"]}
    return defaultdict(lambda: None if None in known.values() else 0.0, known)


def largest_first(runs: Collection[Run]) -> list[str]:
    """The materials of all scenes, by the sum of their mean fractions."""
    means = [by_material(run, "mean_abundance") for run in runs]
    return sorted(material_names(runs), key=lambda name: -sum(own[name] or 0 for own in means))


def scene_table(
    scenes: dict[str, PathLike], runs: dict[str, Run], failed: dict[str, str], unclear: dict[str, Record]
) -> bytes:
    names = material_names(runs.values())
    measures = [f"{measure} {name}" for measure in ("mean", "area_m2") for name in names]
    rows: list[list[object]] = []
    for name, cube in scenes.items():
        if name not in runs:
            status, valid = (f"failed: {as_flags(failed[name])}", None) if name in failed else ("nothing clear", 0)
            day = unclear[name]["date"] if name in unclear else date_in(name)
            rows.append([name, str(cube), status, valid, *[None] * (3 + len(measures)), day])
            continue
        record = runs[name].record
        fit = [record["pixels"]["valid"], record["fit"]["mean_rmse"], (record["fit"]["poor"] or {}).get("share")]
        amounts = [own[material] for own in (by_material(runs[name], key) for key in MEASURES) for material in names]
        rows.append([name, str(cube), "done", *fit, *amounts, record["verdict"]["grade"], record["cube"].get("date")])
    headings = ["scene", "cube", "status", "valid_pixels", "mean_rmse", "poor_fit_share", *measures, "verdict", "date"]
    return as_csv([headings, *rows])
