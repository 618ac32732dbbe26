"""Sentences about a run's record, which the command's summary and the report share."""

from collections.abc import Mapping
from typing import Any

from unmix.core.bands import describe_bands

Record = Mapping[str, Any]
FEW_MATERIALS, MOST_LISTED = 12, 24
LEAST_LISTED = 0.0005  # of the scene


def area(square_metres: float | None) -> str:
    """An area in the unit that suits it.

    >>> area(9.452), area(52_000), area(3.5e9)
    ('9.45 m²', '5.2 ha', '3,500 km²')
    """
    if square_metres is None:
        return ""
    size = abs(square_metres)
    value, unit = (
        (square_metres, "m²")
        if size < 1e4
        else (square_metres / 1e4, "ha")
        if size < 1e6
        else (square_metres / 1e6, "km²")
    )
    return f"{value:,.0f} {unit}" if abs(value) >= 100 else f"{round(value, 4):.3g} {unit}"


def percent(share: float | None) -> str:
    if share is None:
        return "–"
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def cube(record: Record) -> str:
    rows, cols, bands = record["cube"]["shape"]
    if not record["cube"]["is_image"]:
        return f"{cols:,} {'spectrum' if cols == 1 else 'spectra'} × {bands} bands"
    return f"{record['cube']['format']}, {rows:,} rows × {cols:,} columns × {bands} bands"


def items(record: Record, count: int = 2) -> str:
    """The word for what was unmixed."""
    singular, plural = ("pixel", "pixels") if record["cube"]["is_image"] else ("spectrum", "spectra")
    return singular if count == 1 else plural


def left_out(record: Record) -> list[str]:
    pixels = record["pixels"]
    lines = [f"{describe_bands(numbers)}: {reason}" for reason, numbers in record["bands"]["dropped"].items()]
    return lines + [
        f"{count:,} {items(record, count)} ({percent(count / pixels['total'])}): {reason}"
        for reason, count in pixels["masked"].items()
    ]


def listed_materials(record: Record) -> tuple[list[int], str | None]:
    """The positions of the materials to list, and words for the rest. Many are listed from the largest down."""
    means = [material["mean_abundance"] or 0 for material in record["materials"]]
    if len(means) <= FEW_MATERIALS:
        return list(range(len(means))), None
    ranked = sorted(range(len(means)), key=lambda index: -means[index])
    was_chosen = "runners_up" in record["model"]  # then even the rarest was found to be there
    shown = [index for index in ranked[:MOST_LISTED] if was_chosen or means[index] >= LEAST_LISTED]
    rest = ranked[len(shown) :]
    together = percent(sum(means[index] for index in rest))
    return shown, f"and {len(rest):,} more, with {together} together; run.json lists all" if rest else None


def runners_up(record: Record, material: Record) -> list[Record]:
    """The library's closest spectra to an extracted material, or the closest unchosen materials to a chosen one."""
    return list(material.get("matches") or record["model"].get("runners_up", {}).get(material["name"], []))


def remark(record: Record, material: Record) -> str:
    """What is known of a material beyond its name."""
    matches = ", ".join(f"{match['name']} {match['angle_degrees']:.1f}°" for match in runners_up(record, material))
    parts = [f"{'closest' if material.get('matches') else 'runners-up'}: {matches}"] if matches else []
    if material.get("variation_degrees", 0) >= 3:
        parts.append(f"differs by {material['variation_degrees']:.0f}° between starts")
    return "; ".join(parts)


def count(record: Record) -> str | None:
    if not (counted := record.get("count")):
        return None
    return f"{counted['endmembers']} endmember{'s' * (counted['endmembers'] > 1)}, because {counted['reason']}"


def fit(record: Record) -> list[str]:
    measured, pixels, lines = record["fit"], record["pixels"], []
    if measured["mean_rmse"] is not None:
        noise = f"; the noise is about {measured['noise']:.2g}" if measured["noise"] else ""
        lines.append(f"mean RMSE {measured['mean_rmse']:.3g}{noise}")
    if pixels["unmodelled"] or record["model"]["may_leave_unmodelled"]:
        share = percent(pixels["unmodelled"] / pixels["valid"])
        lines.append(
            f"{pixels['unmodelled']:,} valid {items(record)} ({share}) are unmodelled: no model meets the constraints"
        )
    if gap := measured.get("from_optimum"):
        lines.append(
            f"when the iterations end, abundances are up to {gap['largest']:.2g} from the optimum, "
            f"and {percent(gap['pixels'] / pixels['valid'])} of the {items(record)} by more than {gap['beyond']:g}"
        )
    return lines


def further_outputs(record: Record) -> list[str]:
    """Each output beyond the fractions and their RMSE, with its mean where that says something."""
    lines = []
    for output in record["outputs"]:
        means = [mean for mean in output["mean"] or () if mean is not None]
        if output["role"] not in ("fractions", "rmse"):
            lines.append(output["file"] + (f", with a mean of {sum(means) / len(means):.3g}" if means else ""))
    return lines


def choice(record: Record) -> str | None:
    """Which model was chosen, if one was."""
    model = record["model"]
    return f"{model['chosen']}, because {model['reason']}" if "chosen" in model else None


def findings(record: Record) -> list[str]:
    """The verdict's reasons, the gravest first."""
    verdict = record["verdict"]
    parts = ("cause", "place", "next_step")
    return [" ".join(filter(None, map(finding.get, parts))) for finding in verdict["findings"] or [verdict]]
