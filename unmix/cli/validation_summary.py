"""Write the summary that ``unmix validate`` prints."""

from unmix.cli.layout import aligned, in_sections
from unmix.read.places.samples import counted
from unmix.utils.class_pairing import key_of
from unmix.utils.errors import as_flags
from unmix.utils.names import quote_names
from unmix.validation.agreement import Agreement, Validation
from unmix.write.report.phrases import MOST_LISTED, format_areas, zero_if_none

MOST_UNPAIRED_NAMES = 8
MOST_NAMES_IN_SUM = 4


def validation_summary(validation: Validation) -> str:
    """Summarise what was compared, each class's errors, and each class's cover of the whole result."""
    skipped = [f"{counted(count, validation.item)} {reason}" for reason, count in validation.skipped.items()]
    return in_sections(
        {
            "Compared": [counted(validation.samples, validation.item)],
            "Left out": skipped,
            "Unpaired": _unpaired_lines(validation),
            "Note": [as_flags(note) for note in validation.notes],
            "Errors": _error_lines(validation),
            "Whole": [
                *aligned(_cover_rows(validation)),
                "The estimate is the map's mean, corrected for the bias. "
                "It needs samples placed at random, as by unmix sample.",
            ],
        }
    )


def _listed_classes(validation: Validation) -> dict[str, Agreement]:
    """Return the classes that get a row in the tables."""
    return dict(list(validation.classes.items())[:MOST_LISTED])


def _unpaired_lines(validation: Validation) -> list[str]:
    """Name the classes and the materials that were not compared."""
    unpaired = {"in the reference": validation.unpaired_classes, "in the results": validation.unpaired_materials}
    return [f"{side}: {quote_names(names, MOST_UNPAIRED_NAMES)}" for side, names in unpaired.items() if names]


def _error_lines(validation: Validation) -> list[str]:
    """Return the table of errors, with the lines that explain it."""
    has_error_bars = validation.mean.covered is not None
    counts_differ = any(agreement.samples != validation.samples for agreement in validation.classes.values())

    headings = ["", "MAE", "RMSE", "Bias"]
    if has_error_bars:
        headings += ["Covered", "Deviation"]
    if counts_differ:
        headings.append("Samples")
    rows = [[*headings, ""]]

    agreements = list(_listed_classes(validation).items())
    if len(validation.classes) > 1:
        agreements.append((f"mean of {len(validation.classes)}", validation.mean))
    for name, agreement in agreements:
        row = [name, f"{100 * agreement.mae:.1f}", f"{100 * agreement.rmse:.1f}", f"{100 * agreement.bias:+z.1f}"]
        if has_error_bars:
            row += _error_bar_cells(agreement)
        if counts_differ:
            row.append(f"{agreement.samples:,}")
        rows.append([*row, _describe_pairing(name, agreement)])

    lines = aligned(rows)
    lines.append("Errors are in percentage points of cover. Bias is the estimate minus the reference.")
    if has_error_bars:
        lines.append("Covered: the share of samples within two standard deviations of the reference. Expect about 95%.")
    else:
        lines.append("The results have no error bars.")
    return lines


def _error_bar_cells(agreement: Agreement) -> list[str]:
    """Return the cells under Covered and Deviation."""
    if agreement.covered is None or agreement.deviation is None:
        return ["–", "–"]
    return [f"{agreement.covered:.0%}", f"{100 * agreement.deviation:.1f}"]


def _describe_pairing(name: str, agreement: Agreement) -> str:
    """Say which materials were compared with which classes of the reference, unless all have the class's name."""
    parts = [*agreement.materials, *agreement.reference]
    if all(key_of(part) == key_of(name) for part in parts):
        return ""
    return f"{_as_sum(agreement.materials)} against {_as_sum(agreement.reference)}"


def _as_sum(names: tuple[str, ...]) -> str:
    """Join the first few names with plus signs."""
    text = " + ".join(names[:MOST_NAMES_IN_SUM])
    if len(names) > MOST_NAMES_IN_SUM:
        text += " + …"
    return text


def _cover_rows(validation: Validation) -> list[list[str]]:
    """Return headings, and each class's mean fraction and area over the whole result, with their intervals."""
    classes = _listed_classes(validation)
    area_cells = _area_cells(list(classes.values()))
    has_areas = area_cells[0][0] != ""
    area_headings = ["Area", "95% interval"] if has_areas else ["", ""]

    rows = [["", "Mapped", "Estimate", "95% interval", *area_headings]]
    for (name, agreement), areas in zip(classes.items(), area_cells, strict=True):
        interval = f"{_as_percent(agreement.low)} to {_as_percent(agreement.high)}"
        rows.append([name, _as_percent(agreement.mapped), _as_percent(agreement.estimate), interval, *areas])
    return rows


def _area_cells(agreements: list[Agreement]) -> list[list[str]]:
    """Return each class's area and its interval, all in one unit. Both cells are empty where the area is unknown."""
    square_metres = []
    for agreement in agreements:
        square_metres += [agreement.area_m2, agreement.low_m2, agreement.high_m2]
    texts = format_areas(square_metres)

    cells = []
    for start in range(0, len(texts), 3):
        area, low, high = texts[start : start + 3]
        interval = f"{low} to {high}" if area else ""
        cells.append([area, interval])
    return cells


def _as_percent(fraction: float | None) -> str:
    """Write a fraction as a percentage."""
    return f"{zero_if_none(fraction):.1%}"
