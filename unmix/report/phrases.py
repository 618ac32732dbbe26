"""Sentences about a run's record, which the command's summary and the report share."""

from typing import Any

from unmix.core.bands import describe_bands

Record = dict[str, Any]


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
    return f"{record['cube']['format']}, {rows:,} rows × {cols:,} columns × {bands} bands"


def left_out(record: Record) -> list[str]:
    pixels = record["pixels"]
    lines = [f"{describe_bands(numbers)}: {reason}" for reason, numbers in record["bands"]["dropped"].items()]
    return lines + [
        f"{count:,} pixel{'s' * (count > 1)} ({percent(count / pixels['total'])}): {reason}"
        for reason, count in pixels["masked"].items()
    ]


def remark(material: Record) -> str:
    """What is known of an extracted material beyond its name."""
    matches = ", ".join(f"{match['name']} {match['angle_degrees']:.1f}°" for match in material.get("matches", []))
    unsteady = material.get("variation_degrees", 0) >= 3
    parts = [f"closest: {matches}"] * bool(matches)
    return "; ".join(parts + [f"differs by {material.get('variation_degrees', 0):.0f}° between starts"] * unsteady)


def count(record: Record) -> str | None:
    if not (counted := record.get("count")):
        return None
    return f"{counted['endmembers']} endmember{'s' * (counted['endmembers'] > 1)}, because {counted['reason']}"


def fit(record: Record) -> list[str]:
    measured, pixels, lines = record["fit"], record["pixels"], []
    if measured["mean_rmse"] is not None:
        noise = f"; the noise is about {measured['noise']:.2g}" if measured["noise"] else ""
        lines.append(f"mean RMSE {measured['mean_rmse']:.3g}{noise}")
    if pixels["unmodelled"] or record["settings"]["model"] == "mesma":
        share = percent(pixels["unmodelled"] / pixels["valid"])
        lines.append(f"{pixels['unmodelled']:,} valid pixels ({share}) are unmodelled: no model meets the constraints")
    if gap := measured.get("from_optimum"):
        lines.append(
            f"after {record['settings']['iterations']:,} iterations, abundances are up to {gap['largest']:.2g} from "
            f"the optimum, and {percent(gap['pixels'] / pixels['valid'])} of the pixels by more than {gap['beyond']:g}"
        )
    return lines


def warning(record: Record) -> str | None:
    if not (poor := record["fit"]["poor"]):
        return None
    worst = record["fit"]["worst_pixel"]
    position = " (around x {:.7g}, y {:.7g})".format(*poor["position"]) if poor["position"] else ""
    scaled = "" if record["settings"]["model"] != "linear" else ", or brightness varies (try --model scaled)"
    return (
        f"The fit is poor in {percent(poor['share'])} of the pixels (RMSE above {poor['above_rmse']:.2g}), most "
        f"densely in rows {poor['rows'][0]}-{poor['rows'][1]}, columns {poor['columns'][0]}-{poor['columns'][1]}"
        f"{position}. The worst is at row {worst['row']}, column {worst['column']}. "
        f"A material may be missing{scaled}."
    )
