"""Describe a run's record in words. The command's summary and the report share these phrases."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from unmix.data.bands import describe_bands
from unmix.data.change_record import ChangeRecord
from unmix.data.record import BatchRecord, MatchRecord, MaterialRecord, RunRecord
from unmix.utils.names import item_noun, percent

if TYPE_CHECKING:
    from rasterio.crs import CRS

FEW_MATERIALS = 12  # up to this many are all listed, in their own order
MOST_LISTED = 24
LEAST_LISTED_FRACTION = 0.0005  # a smaller mean fraction would be printed as "<0.1%"
LEAST_REPORTED_VARIATION_DEGREES = 3
MOST_LETTERS = 48

SQUARE_METRES_IN_HECTARE = 1e4
SQUARE_METRES_IN_SQUARE_KM = 1e6

POINTS_EXPLAINED = (
    "Points are percentage points of a pixel's fraction: a fraction of 30% that is estimated as 36% is off by 6 points."
)


def describe_cube(record: RunRecord) -> str:
    """Describe the format and the size of what was unmixed."""
    cube = record["cube"]
    rows, cols, bands = cube["shape"]
    if not cube["is_image"]:
        noun = "spectrum" if cols == 1 else "spectra"
        return f"{cols:,} {noun} × {bands} bands"

    window = cube.get("window")
    if not window:
        return f"{cube['format']}, {rows:,} rows × {cols:,} columns × {bands} bands"

    all_rows, all_cols = window["of"]
    top = window["row"]
    left = window["column"]
    return (
        f"{cube['format']}, {all_rows:,} rows × {all_cols:,} columns × {bands} bands; "
        f"only rows {top}-{top + rows - 1} and columns {left}-{left + cols - 1} are unmixed"
    )


def describe_crs(crs: "CRS") -> str:
    """Give a coordinate system's name, and its code if it has one, such as EPSG:32611."""
    parts = []
    quoted_name = re.search(r'"([^"]*)"', crs.wkt)
    if quoted_name and quoted_name[1]:
        parts.append(quoted_name[1])
    code = crs.to_string()
    if len(code) < 20:  # a system without a code gives its whole definition
        parts.append(f"({code})")
    return " ".join(parts)


def describe_left_out(record: RunRecord) -> list[str]:
    """Return a line for each reason why bands were dropped, and then for each reason why pixels were masked."""
    dropped = record["bands"]["dropped"]
    band_lines = [f"{describe_bands(numbers)}: {reason}" for reason, numbers in dropped.items()]
    return band_lines + describe_masked_pixels(record)


def describe_masked_pixels(record: RunRecord) -> list[str]:
    """Return a line for each reason why pixels were masked, with their number and share."""
    pixels = record["pixels"]
    lines = []
    for reason, masked in pixels["masked"].items():
        share = percent(masked / pixels["total"])
        lines.append(f"{masked:,} {item_noun(record, masked)} ({share}): {reason}")
    return lines


def listed_materials(record: RunRecord) -> tuple[list[int], str | None]:
    """Return the positions of the materials to list, and a phrase for any that are left off the list.

    A few materials keep their order. Many are listed from the most abundant down.
    """
    means = [zero_if_none(material["mean_abundance"]) for material in record["materials"]]
    if len(means) <= FEW_MATERIALS:
        return list(range(len(means))), None

    ranked = sorted(range(len(means)), key=lambda index: -means[index])
    listed = ranked[:MOST_LISTED]
    # If the model chose its materials from a library, even the rarest was found to be there.
    if "runners_up" not in record["model"]:
        listed = [index for index in listed if means[index] >= LEAST_LISTED_FRACTION]

    unlisted = ranked[len(listed) :]
    if not unlisted:
        return listed, None
    together = percent(sum(means[index] for index in unlisted))
    return listed, f"and {len(unlisted):,} more, with {together} together; run.json lists all the materials"


def describe_unmodelled_share(record: RunRecord) -> str | None:
    """Warn that the mean fractions leave out the unmodelled pixels, if there are any."""
    pixels = record["pixels"]
    if not pixels["unmodelled"]:
        return None
    share = percent(1 - pixels["unmodelled"] / pixels["valid"])
    return f"These fractions are shares of only the {share} of the valid {item_noun(record)} that are modelled."


def describe_coverage(record: RunRecord) -> str | None:
    """Say how much of the scene the mean fractions and areas are of, unless that is all of it."""
    pixels = record["pixels"]
    share = percent(pixels["valid"] / pixels["total"])
    if share == percent(1):
        return None
    left_out = pixels["total"] - pixels["valid"]
    return f"These figures are of only {share} of the {item_noun(record)}: the other {left_out:,} were left out."


def closest_spectra(record: RunRecord, material: MaterialRecord) -> list[MatchRecord]:
    """Return the library's closest spectra to an extracted material, or the runners-up to a chosen material."""
    if material.get("matches"):
        return material["matches"]
    runners_up: list[MatchRecord] = record["model"].get("runners_up", {}).get(material["name"], [])
    if "fitted_as" not in record["model"] and material["name"] in record["model"].get("unidentified", []):
        return runners_up[1:]  # An earlier release listed the chosen spectrum first.
    return runners_up


def fitted_as(record: RunRecord, material: MaterialRecord) -> str | None:
    """Return the library's name for the spectrum that an unidentified material was fitted with."""
    model = record["model"]
    name = material["name"]
    if name not in model.get("unidentified", []):
        return None
    if "fitted_as" in model:
        return model["fitted_as"][name]
    return str(model["runners_up"][name][0]["name"])


def describe_material(record: RunRecord, material: MaterialRecord) -> str:
    """Describe what is known of a material beyond its name: similar spectra, and how stable its spectrum is."""
    parts = []
    library_name = fitted_as(record, material)
    if library_name is not None:
        parts.append(f"fitted as {shortened(library_name)}")
    matches = closest_spectra(record, material)
    if matches:
        heading = "closest" if material.get("matches") else "runners-up"
        angles = [f"{shortened(match['name'])} {match['angle_degrees']:.1f}°" for match in matches]
        parts.append(f"{heading}: {', '.join(angles)}")

    variation = material.get("variation_degrees", 0)
    if variation >= LEAST_REPORTED_VARIATION_DEGREES:
        parts.append(f"differs by {variation:.0f}° between starts of the search")
    return "; ".join(parts)


def describe_count(record: RunRecord | BatchRecord) -> str | None:
    """Give the number of endmembers with the reason for it, if the number was estimated."""
    estimate = record.get("count")
    if not estimate:
        return None
    noun = "endmembers" if estimate["endmembers"] > 1 else "endmember"
    return f"{estimate['endmembers']} {noun}, because {estimate['reason']}"


def describe_fit(record: RunRecord) -> list[str]:
    """Describe how well the model reproduces the pixels. Unmodelled pixels come first, if there are any."""
    lines = []
    if record["fit"]["mean_rmse"] is not None:
        lines.append(_describe_rmse(record))

    if record["pixels"]["unmodelled"]:
        lines.insert(0, _describe_unmodelled(record))
    elif record["model"]["may_leave_unmodelled"]:
        lines.append(_describe_unmodelled(record))

    distance = record["fit"].get("from_optimum")
    if distance:
        share = percent(distance["pixels"] / record["pixels"]["valid"])
        lines.append(
            f"when the iterations end, abundances are up to {distance['largest']:.2g} from the optimum, "
            f"and {share} of the {item_noun(record)} are more than {distance['beyond']:g} from it"
        )
    return lines


def _describe_rmse(record: RunRecord) -> str:
    """Give the mean RMSE, beside the noise if that is known."""
    line = f"mean RMSE {record['fit']['mean_rmse']:.3g}"
    if record["pixels"]["unmodelled"]:
        line += f" in the modelled {item_noun(record)} alone"
    noise = record["fit"]["noise"]
    if noise:
        line += f"; the noise is about {noise:.2g}"
    return line


def _describe_unmodelled(record: RunRecord) -> str:
    """Give the number and the share of the valid pixels that no model fits."""
    unmodelled = record["pixels"]["unmodelled"]
    share = percent(unmodelled / record["pixels"]["valid"])
    return f"{unmodelled:,} valid {item_noun(record)} ({share}) are unmodelled: no model meets the constraints"


def describe_further_outputs(record: RunRecord) -> list[str]:
    """Name each output beyond the fractions and their RMSE, with its mean if it has one."""
    lines = []
    for output in record["outputs"]:
        if output["role"] in ("fractions", "rmse"):
            continue
        line = output["file"]
        if output["mean"] is not None:
            means = [mean for mean in output["mean"] if mean is not None]
            if means:
                line += f", with a mean of {sum(means) / len(means):.3g}"
        lines.append(line)
    return lines


def describe_model_choice(record: RunRecord) -> str | None:
    """Name the mixing model with the reason for it, if unmix chose the model."""
    model = record["model"]
    if "chosen" not in model:
        return None
    return f"{model['chosen']}, because {model['reason']}"


def describe_calibration(record: RunRecord) -> str | None:
    """Give the error on the known samples before and after calibration, if the run was calibrated."""
    calibration = record["model"].get("learning")
    if not calibration:
        return None

    errors = calibration["errors"]
    held_out = "in spatial blocks" if calibration["in_blocks"] else "in turn"
    start = (
        f"On {calibration['samples']:,} known samples, held out {held_out}, "
        f"the error is {100 * errors['none']:.1f} points"
    )
    if calibration["method"] == "none":
        least_error = min(error for name, error in errors.items() if name != "none")
        return f"{start}, and {100 * least_error:.1f} with a correction. A correction does not help, so none is made."

    correction = "Hapke's weights" if calibration["method"] == "weights" else "the correction"
    return f"{start} before {correction} and {100 * errors[calibration['method']]:.1f} after."


def describe_method(record: RunRecord) -> str | None:
    """Name the extractor and the solver that ran, if either did."""
    extractor = record.get("extractor")
    solver = record["model"].get("solver")
    parts = []
    if extractor:
        parts.append(f"endmembers by {extractor}")
    if solver:
        parts.append(f"fractions by the {solver} solver")
    if not parts:
        return None
    return "; ".join(parts)


def describe_findings(record: RunRecord | ChangeRecord) -> list[str]:
    """Return a paragraph for each finding of the verdict. The first also gives the expected error."""
    verdict = record["verdict"]
    paragraphs = []
    # The verdict itself repeats the gravest finding, after a sentence on the expected error.
    for finding in [verdict, *verdict["findings"][1:]]:
        sentences = [finding.get("cause"), finding.get("place"), finding.get("next_step")]
        paragraphs.append(" ".join(sentence for sentence in sentences if sentence))
    return paragraphs


def mentions_points(texts: Iterable[str]) -> bool:
    """Tell whether any text gives a number of points, so that its page needs `POINTS_EXPLAINED`.

    >>> mentions_points(["Expect an error of about 6 percentage points."]), mentions_points(["No pixel fits."])
    (True, False)
    """
    return any(re.search(r"\d (percentage )?points?\b", text) for text in texts)


def zero_if_none(mean: float | None) -> float:
    """Return a mean from a record, or zero for the None that stands there if no pixel was modelled."""
    if mean is None:
        return 0
    return mean


def reflectance_unit(record: RunRecord) -> float:
    """Return the value that stands for a reflectance of 1, which may differ between scenes. If unknown, it is 1."""
    unit = record["cube"]["reflectance_unit"]
    return unit if unit else 1


def first_few(names: Sequence[str], most: int) -> str:
    """List up to ``most`` names, and count the rest.

    >>> first_few(["a.tif", "b.tif", "c.tif"], 2)
    'a.tif, b.tif and 1 more'
    """
    listed = ", ".join(names[:most])
    if len(names) > most:
        return f"{listed} and {len(names) - most:,} more"
    return listed


def format_areas(square_metres: Sequence[float | None]) -> list[str]:
    """Format a column of areas, all in the unit that suits the largest. An unknown area is left empty.

    >>> format_areas([9.452]), format_areas([52_000, 300]), format_areas([3.5e9, 2e5])
    (['9.45 m²'], ['5.20 ha', '0.03 ha'], ['3,500 km²', '0.2 km²'])
    """
    largest = max((abs(area) for area in square_metres if area), default=0)
    unit_size, unit = _area_unit(largest)
    decimals = 0
    if largest:  # which gets three significant digits
        decimals = max(2 - math.floor(math.log10(largest / unit_size)), 0)

    texts = []
    for area in square_metres:
        if area is None:
            texts.append("")
        else:
            texts.append(f"{_format_number(area / unit_size, decimals)} {unit}")
    return texts


def _area_unit(square_metres: float) -> tuple[float, str]:
    """Return the size in m² and the symbol of the unit that suits an area."""
    if square_metres < SQUARE_METRES_IN_HECTARE:
        return 1, "m²"
    if square_metres < SQUARE_METRES_IN_SQUARE_KM:
        return SQUARE_METRES_IN_HECTARE, "ha"
    return SQUARE_METRES_IN_SQUARE_KM, "km²"


def _format_number(value: float, decimals: int) -> str:
    """Format a number. One that would be rounded to zero gets one significant digit instead."""
    if 0 < value < 0.5 * 10**-decimals:
        return f"{value:.1g}"
    return f"{value:,.{decimals}f}"


def shortened(name: str, most: int = MOST_LETTERS) -> str:
    """Shorten a name to ``most`` letters. Long names often differ only at their ends, so the middle is cut out.

    >>> shortened("Mean reflectance of the red metal sheet, 2021", 24)
    'Mean reflectance…t, 2021'
    """
    if len(name) <= most:
        return name
    start = name[: most - most // 3]
    end = name[len(name) - most // 3 + 1 :]
    return f"{start}…{end}"


def shortened_distinctly(names: Sequence[str], most: int = MOST_LETTERS) -> list[str]:
    """Shorten names to ``most`` letters. Names that would become the same show the part in which they differ.

    >>> shortened_distinctly([f"Reflectance of plot {plot} in the northern field" for plot in (7, 12)], 20)
    ['Reflec…7 in the nort…', 'Reflec…12 in the nor…']
    """
    short_names = [shortened(name, most) for name in names]
    positions_by_short_name = defaultdict(list)
    for index, name in enumerate(names):
        if len(name) > most:
            positions_by_short_name[short_names[index]].append(index)

    for positions in positions_by_short_name.values():
        full_names = {names[index] for index in positions}
        if len(full_names) == 1:
            continue
        first_difference = _first_differing_word(list(full_names))
        for index in positions:
            start = names[index][: most // 3]
            differing_part = names[index][first_difference:][: most - most // 3 - 1]
            short_names[index] = f"{start}…{differing_part}…"
    return short_names


def _first_differing_word(names: list[str]) -> int:
    """Return the position of the word in which some names first differ, going back at most 8 letters to its start."""
    common_start = os.path.commonprefix(names)  # noqa: RUF071 (letter by letter is meant)
    return len(re.sub(r"[^\W_]{0,8}\Z", "", common_start))
