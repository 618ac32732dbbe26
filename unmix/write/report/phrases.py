"""Sentences about a run's record, which the command's summary and the report share."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from unmix.data.bands import describe_bands
from unmix.utils.names import items, percent

__all__ = ["items", "percent"]  # templates and the command reach all phrases through this module

Record = Mapping[str, Any]
FEW_MATERIALS, MOST_LISTED = 12, 24
MOST_LETTERS = 48
LEAST_LISTED = 0.0005  # of the scene


def areas(square_metres: Sequence[float | None]) -> list[str]:
    """A column of areas, all in the unit that suits the largest.

    >>> areas([9.452]), areas([52_000, 300]), areas([3.5e9, 2e5])
    (['9.45 m²'], ['5.20 ha', '0.03 ha'], ['3,500 km²', '0.2 km²'])
    """
    largest = max((abs(own or 0) for own in square_metres), default=0)
    size, unit = (1, "m²") if largest < 1e4 else (1e4, "ha") if largest < 1e6 else (1e6, "km²")
    decimals = max(2 - math.floor(math.log10(largest / size)), 0) if largest else 0

    def number(value: float) -> str:
        return f"{value:.1g}" if 0 < value < 0.5 * 10**-decimals else f"{value:,.{decimals}f}"

    return ["" if own is None else f"{number(own / size)} {unit}" for own in square_metres]


def shortened(name: str, most: int = MOST_LETTERS) -> str:
    """Long names often differ only at their ends, so the middle goes.

    >>> shortened("Mean reflectance of the red metal sheet, 2021", 24)
    'Mean reflectance…t, 2021'
    """
    return name if len(name) <= most else f"{name[: most - most // 3]}…{name[len(name) - most // 3 + 1 :]}"


def told_apart(names: Sequence[str], most: int = MOST_LETTERS) -> list[str]:
    """Shortened names. Those that would be the same show the part in which they differ.

    >>> told_apart([f"Reflectance of plot {plot} in the northern field" for plot in (7, 12)], 20)
    ['Reflec…7 in the nort…', 'Reflec…12 in the nor…']
    """
    short, alike = [shortened(name, most) for name in names], defaultdict(list)
    for index in (index for index, name in enumerate(names) if len(name) > most):
        alike[short[index]].append(index)
    for group in alike.values():
        if len(different := {names[index] for index in group}) > 1:
            start = os.path.commonprefix(list(different))  # noqa: RUF071 (letter by letter is meant)
            shared = len(re.sub(r"[^\W_]{0,8}\Z", "", start))  # from the beginning of that word
            for index in group:
                short[index] = f"{names[index][: most // 3]}…{names[index][shared:][: most - most // 3 - 1]}…"
    return short


def cube(record: Record) -> str:
    rows, cols, bands = record["cube"]["shape"]
    if not record["cube"]["is_image"]:
        return f"{cols:,} {'spectrum' if cols == 1 else 'spectra'} × {bands} bands"
    if not (window := record["cube"].get("window")):
        return f"{record['cube']['format']}, {rows:,} rows × {cols:,} columns × {bands} bands"
    (all_rows, all_cols), top, left = window["of"], window["row"], window["column"]
    return (
        f"{record['cube']['format']}, {all_rows:,} rows × {all_cols:,} columns × {bands} bands; "
        f"only rows {top}-{top + rows - 1} and columns {left}-{left + cols - 1} are unmixed"
    )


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


def shares_of(record: Record) -> str | None:
    """What the means are of, if that is not every valid pixel."""
    pixels = record["pixels"]
    if not pixels["unmodelled"]:
        return None
    share = percent(1 - pixels["unmodelled"] / pixels["valid"])
    return f"These are shares of only the {share} of the valid {items(record)} that are modelled."


def runners_up(record: Record, material: Record) -> list[Record]:
    """The library's closest spectra to an extracted material, or the closest unchosen materials to a chosen one."""
    return list(material.get("matches") or record["model"].get("runners_up", {}).get(material["name"], []))


def remark(record: Record, material: Record) -> str:
    """What is known of a material beyond its name."""
    matches = ", ".join(
        f"{shortened(match['name'])} {match['angle_degrees']:.1f}°" for match in runners_up(record, material)
    )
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
        where = f" in the modelled {items(record)} alone" if pixels["unmodelled"] else ""
        lines.append(f"mean RMSE {measured['mean_rmse']:.3g}{where}{noise}")
    if pixels["unmodelled"] or record["model"]["may_leave_unmodelled"]:
        share = percent(pixels["unmodelled"] / pixels["valid"])
        line = (
            f"{pixels['unmodelled']:,} valid {items(record)} ({share}) are unmodelled: no model meets the constraints"
        )
        lines.insert(0 if pixels["unmodelled"] else len(lines), line)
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


def learning(record: Record) -> str | None:
    """What known samples changed."""
    if not (learnt := record["model"].get("learning")):
        return None
    before, tested = 100 * learnt["errors"]["none"], "in spatial blocks" if learnt["in_blocks"] else "in turn"
    start = f"On {learnt['samples']:,} known samples, held out {tested}, the error"
    if learnt["method"] == "none":
        after = 100 * min(error for name, error in learnt["errors"].items() if name != "none")
        return f"{start} is {before:.1f} points, and {after:.1f} with a correction. That is no help, so none is made."
    how = "Hapke's weights" if learnt["method"] == "weights" else "the correction"
    return f"{start} is {before:.1f} points before {how} and {100 * learnt['errors'][learnt['method']]:.1f} after."


def method(record: Record) -> str | None:
    """Which extractor and which solver ran."""
    extractor, solver = record.get("extractor"), record["model"].get("solver")
    parts = [extractor and f"endmembers by {extractor}", solver and f"fractions by the {solver} solver"]
    return "; ".join(filter(None, parts)) or None


def findings(record: Record) -> list[str]:
    """The expected error with the verdict's gravest finding, and then the others."""
    verdict = record["verdict"]
    parts = ("cause", "place", "next_step")
    return [" ".join(filter(None, map(finding.get, parts))) for finding in [verdict, *verdict["findings"][1:]]]
