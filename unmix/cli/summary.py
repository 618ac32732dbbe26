"""What the command prints when it has finished."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from unmix.utils.errors import as_flags
from unmix.utils.names import some_of
from unmix.write.report import phrases

if TYPE_CHECKING:
    from unmix.results.run import Run
    from unmix.series.batch import Batch

BATCH_COLUMNS, MOST_ROWS = 8, 30


def labelled(facts: Iterable[tuple[str, str]]) -> str:
    """Two columns, with a repeated label written once."""
    rows = list(facts)
    width = max(len(label) for label, _ in rows) + 2
    return "\n".join(
        ("" if index and label == rows[index - 1][0] else label).ljust(width) + text
        for index, (label, text) in enumerate(rows)
    )


def in_sections(sections: Mapping[str, Sequence[str | None]]) -> str:
    return labelled((label, line) for label, lines in sections.items() for line in lines if line)


def aligned(rows: list[list[str]]) -> list[str]:
    """Names to the left, numbers to the right, and a last column as it comes."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for name, *numbers, last in rows:
        cells = [number.rjust(width) for number, width in zip(numbers, widths[1:-1], strict=True) if width]
        lines.append("  ".join([name.ljust(widths[0]), *cells, last]).rstrip())
    return lines


def run_summary(run: "Run", printed: Collection[str] = ()) -> str:
    record = run.record
    shown, rest = phrases.listed_materials(record)
    listed = [record["materials"][index] for index in shown]
    materials = [
        [phrases.shortened(own["name"]), phrases.percent(own["mean_abundance"]), area, phrases.remark(record, own)]
        for own, area in zip(listed, phrases.areas([own["area_m2"] for own in listed]), strict=True)
    ]
    findings = phrases.findings(record)
    start = "report.html" if "report.html" in record["files"] else record["outputs"][0]["file"]
    sections: dict[str, Sequence[str | None]] = {
        "Read": [f"{record['cube']['name']}: {phrases.cube(record)}"],
        "Left out": phrases.left_out(record) or ["nothing"],
        "Note": [as_flags(note) for note in record["notes"] if note not in printed],
        "Count": [phrases.count(record)],
        "Model": [phrases.choice(record)],
        "Method": [phrases.method(record)],
        "Calibrated": [phrases.learning(record)],
        "Materials": [*aligned(materials), rest, phrases.shares_of(record)],
        "Fit": phrases.fit(record),
        "Also": phrases.further_outputs(record),
        "Verdict": [f"{record['verdict']['grade']}. {findings[0]}", *findings[1:]],
        "Wrote": [f"{run.folder}; start with {run.folder / start}"],
    }
    return in_sections(sections)


def batch_summary(batch: "Batch") -> str:
    from unmix.series.scene_table import by_material, largest_first, material_names

    means = {name: by_material(run, "mean_abundance") for name, run in batch.runs.items()}
    names = material_names(batch.runs.values())
    if len(names) > phrases.FEW_MATERIALS:
        names = largest_first(batch.runs.values())[:BATCH_COLUMNS]
    start = "report.html" if "report.html" in batch.record["files"] else "scenes.csv"
    rows = [["", *(phrases.shortened(name, 34) for name in names), "RMSE", ""]] if means else []
    for name, run in batch.runs.items():
        remarks = [run.record["verdict"]["grade"], *(["done before"] if name in batch.reused else [])]
        fractions = [phrases.percent(means[name][material]) for material in names]
        rows.append([name, *fractions, f"{run.record['fit']['mean_rmse'] or 0:.3g}", ", ".join(remarks)])
    if len(rows) > MOST_ROWS:
        rows[MOST_ROWS // 2 : -MOST_ROWS // 2] = [["…", *[""] * len(names), "", "scenes.csv has them all"]]
    unclear = [own["date"] for own in batch.record["unclear"].values()]
    sections: dict[str, Sequence[str | None]] = {
        "Note": list(map(as_flags, batch.record.get("notes", []))),
        "Count": [phrases.count(batch.record)],
        "Calibrated": [*dict.fromkeys(phrases.learning(run.record) for run in batch.runs.values())],
        "Scenes": aligned(rows),
        "Left out": [f"{len(unclear)} with nothing clear: {some_of(unclear, 5)}" if unclear else None],
        "Failed": [", ".join(batch.failed)],
        "Mosaic": [str(batch.mosaic or f"none. {batch.record['no_mosaic']}")],
        "Wrote": [f"{batch.folder}; start with {batch.folder / start}"],
    }
    return in_sections(sections)
