"""What ``unmix validate`` prints."""

from collections.abc import Sequence

from unmix.cli.summary import aligned, in_sections
from unmix.utils.class_pairing import key_of
from unmix.utils.errors import as_flags
from unmix.utils.names import some_of
from unmix.validation.agreement import Agreement, Validation, counted
from unmix.write.report.phrases import MOST_LISTED, areas


def validation_summary(found: Validation) -> str:
    has_bars = found.mean.covered is not None
    has_counts = any(own.samples != found.samples for own in found.classes.values())

    def row(name: str, own: Agreement) -> list[str]:
        cells = [name, f"{100 * own.mae:.1f}", f"{100 * own.rmse:.1f}", f"{100 * own.bias:+z.1f}"]
        if has_bars:
            is_known = own.covered is not None and own.deviation is not None
            cells += [f"{own.covered:.0%}", f"{100 * (own.deviation or 0):.1f}"] if is_known else ["–", "–"]
        return [*cells, *([f"{own.samples:,}"] if has_counts else []), _made_of(name, own)]

    headings = ["", "MAE", "RMSE", "Bias", *(["Covered", "Deviation"] if has_bars else [])]
    rows = [[*headings, *(["Samples"] if has_counts else []), ""]]
    rows += [row(name, own) for name, own in list(found.classes.items())[:MOST_LISTED]]
    if len(found.classes) > 1:
        rows.append(row(f"mean of {len(found.classes)}", found.mean))
    unpaired = {"in the reference": found.unpaired_classes, "in the results": found.unpaired_materials}
    sections: dict[str, Sequence[str]] = {
        "Compared": [counted(found.samples, found.item)],
        "Left out": [f"{counted(count, found.item)} {reason}" for reason, count in found.skipped.items()],
        "Unpaired": [f"{side}: {some_of(names, 8)}" for side, names in unpaired.items() if names],
        "Note": list(map(as_flags, found.notes)),
        "Errors": [
            *aligned(rows),
            "In points of cover. Bias is the estimate minus the reference.",
            "Covered: the reference is within two standard deviations, as about 95% should be."
            if has_bars
            else "The results have no error bars.",
        ],
        "Whole": [
            *aligned(_whole_result(found)),
            "The map's mean, corrected for its bias. This needs samples placed at random, as by unmix sample.",
        ],
    }
    return in_sections(sections)


def _whole_result(found: Validation) -> list[list[str]]:
    classes = dict(list(found.classes.items())[:MOST_LISTED])
    sizes = iter(areas([size for own in classes.values() for size in (own.area_m2, own.low_m2, own.high_m2)]))
    rows = []
    for name, own in classes.items():
        mapped, estimate, low, high = (f"{share or 0:.1%}" for share in (own.mapped, own.estimate, own.low, own.high))
        area, least, most = next(sizes), next(sizes), next(sizes)
        rows.append([name, mapped, estimate, f"{low} to {high}", area, area and f"{least} to {most}"])
    return [["", "Mapped", "Estimate", "95% interval", *(["Area", "95% interval"] if rows[0][4] else ["", ""])], *rows]


def _made_of(name: str, own: Agreement) -> str:
    """What was paired, where the name alone does not say."""
    sides = (own.materials, own.reference)
    if all(key_of(part) == key_of(name) for side in sides for part in side):
        return ""
    return " against ".join(" + ".join(side[:4]) + (" + …" if side[4:] else "") for side in sides)
