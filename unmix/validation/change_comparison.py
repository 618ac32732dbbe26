"""Compare a map of change with plots, and estimate the areas that lost and gained each material."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from unmix.data.grid import Window
from unmix.data.surface import Surface
from unmix.read.places.known_fractions import ReferenceClasses
from unmix.read.places.layout import PixelLayout
from unmix.read.places.opening import open_reference
from unmix.read.places.records import Records
from unmix.read.places.samples import ReadingLog, SampleBlock
from unmix.read.places.table_samples import PlacedRows, design_columns, find_places
from unmix.results.changes import Change
from unmix.utils.arrays import Floats
from unmix.utils.class_pairing import Pairing
from unmix.utils.errors import InputError
from unmix.validation.change_answers import MaterialAnswers, read_answers
from unmix.validation.change_areas import ChangeArea, ChangeValidation
from unmix.validation.design import Design, check_plot_counts, read_design
from unmix.validation.randomness import chosen_outlines
from unmix.validation.strata import strata_of_change
from unmix.validation.stratified import RARE_SURPRISE
from unmix.validation.totals import MapTotals, add_up_map

SIGN_OF_DIRECTION = {"lost": -1, "gained": 1}
AREA_BAND = -1  # of a sample's values


def validate_change(change: Change, reference: Any, rename: Any) -> ChangeValidation:
    """Estimate the areas of a change from plots that say, for some materials, whether each was lost or gained."""
    layout = PixelLayout(grid=change.grid, cube_shape=change.grid.shape, find_cube_grid=lambda: change.grid)
    surface = _mapped_changes(change)
    log = ReadingLog()
    with open_reference(reference, layout) as records:
        if not isinstance(records, Records):
            raise InputError("A change is compared with plots, and not with a raster. `sample` places them.")
        plots, answers = _locate_plots(records, layout, Pairing(change.materials, rename), log)
        (samples,) = plots.sample(surface)
        if not len(samples.known):
            raise log.no_samples_error("compared")

    totals = add_up_map(surface, len(SIGN_OF_DIRECTION) * len(change.materials))
    design = read_design(plots, samples, totals.pixel_count, partial(strata_of_change, change))
    if not design.is_stratified:
        log.notes.append("The plots have no strata of `sample`, so the map's losses and gains are taken as strata.")
    survey = _Survey(plots, samples, design, totals)

    classes = {}
    for material_answers, signs in zip(answers, samples.known.T, strict=True):
        if np.isnan(signs).all():
            continue
        name = change.materials[material_answers.material]
        for area in survey.areas_of(name, material_answers, signs):
            classes[f"{name} {area.direction}"] = area
    compared = {area.material for area in classes.values()}
    return ChangeValidation(
        classes=classes,
        samples=len(samples.known),
        item=log.item,
        skipped=dict(log.skipped),
        unpaired_materials=tuple(name for name in change.materials if name not in compared),
        notes=tuple(log.notes),
        compared_m2=totals.in_square_metres(1),
    )


def _mapped_changes(change: Change) -> Surface:
    """Return a surface that is 1 where each material was lost, and where it was gained, and else 0.

    Each pixel's area, its row and its column follow. A map without a position has areas of 1.
    """

    def read(window: Window) -> Floats:
        """Read a window of the surface."""
        signs = change.read("significant", window)
        is_mapped = signs[..., None] == list(SIGN_OF_DIRECTION.values())
        areas = change.grid.pixel_areas(window)
        if areas is None:
            areas = np.ones(window.shape)
        values = np.dstack([is_mapped.reshape(*window.shape, -1), areas, *np.mgrid[window.slices]])
        return np.where(np.isnan(signs[..., :1]), np.nan, values)

    return Surface(change.grid, len(SIGN_OF_DIRECTION) * len(change.materials) + 3, read)


def _locate_plots(
    records: Records, layout: PixelLayout, pairing: Pairing, log: ReadingLog
) -> tuple[PlacedRows, list[MaterialAnswers]]:
    """Lay the rows of a table on the maps, with the signs that were found in the place of known fractions."""
    log.item = records.item
    places, _, position_columns = find_places(records, layout, log)
    reserved_columns = {*position_columns, *design_columns(records)}
    columns = [column for column in range(len(records.headings)) if column not in reserved_columns]
    answers = read_answers(records, columns, pairing, log)
    plots = PlacedRows(
        classes=ReferenceClasses(names=(), pairs=(), are_labels=True),
        fractions=np.column_stack([material_answers.signs for material_answers in answers]),
        places=places,
        least_sizes=np.zeros(len(places)),
        dates=None,
        records=records,
        rows=np.arange(len(places)),
        log=log,
    )
    return plots, answers


@dataclass(frozen=True, eq=False)
class _Survey:
    """The plots that can be used, how they were drawn, and the totals of the map."""

    plots: PlacedRows
    samples: SampleBlock
    design: Design
    totals: MapTotals

    def areas_of(self, name: str, answers: MaterialAnswers, signs: Floats) -> list[ChangeArea]:
        """Estimate the loss and the gain of one material, from the sign that was found at each sample."""
        bands = [len(SIGN_OF_DIRECTION) * answers.material + offset for offset in range(len(SIGN_OF_DIRECTION))]
        design = self.design
        if not design.is_stratified:
            design = self._stratified_by_map(bands)
        reason = self._check_sample(design, answers, signs)

        mapped_signs = self.samples.values[:, bands] @ list(SIGN_OF_DIRECTION.values())
        agreement = signs * mapped_signs
        if (agreement < 0).sum() > max((agreement > 0).sum(), 1):
            self.plots.log.notes.append(
                f"Where both show a change of '{name}', the plots mostly say the opposite of the map. "
                "Check the order of the dates, and that a loss is negative."
            )

        areas = []
        for (direction, sign), band in zip(SIGN_OF_DIRECTION.items(), bands, strict=True):
            is_found = np.where(np.isnan(signs), np.nan, signs == sign)
            areas.append(ChangeArea(name, direction, **self._measures(design, is_found, band, reason)))
        return areas

    def _stratified_by_map(self, bands: list[int]) -> Design:
        """Take one material's mapped loss, its mapped gain and the rest as the strata.

        That is right both for plots that were drawn in those strata and for a simple random sample.
        """
        changed_shares = self.totals.means[bands]
        sizes = np.append(changed_shares, 1 - changed_shares.sum()) * self.totals.pixel_count
        is_mapped = self.samples.values[self.design.first_samples][:, bands]
        strata = np.column_stack([is_mapped, 1 - is_mapped.sum(axis=1)]).argmax(axis=1)
        return replace(self.design, strata=strata, sizes=sizes)

    def _check_sample(self, design: Design, answers: MaterialAnswers, signs: Floats) -> str | None:
        """Return why the plots give no interval for one material, or None."""
        if answers.blank_rows:
            return (
                f"{self.plots.records.where(answers.blank_rows[0])} has answers for only some materials, and an empty "
                "cell may mean no change. Write none in such cells, or ? where you cannot tell."
            )
        reason = check_plot_counts(design.estimate(signs))
        if reason is None and not design.is_stratified:
            reason = chosen_outlines(self.plots.places, are_labels=True)
        return reason or design.with_values_only(signs).check_positions(self.totals)

    def _measures(self, design: Design, is_found: Floats, band: int, reason: str | None) -> dict[str, Any]:
        """Return the numbers of one `ChangeArea`. ``is_found`` is 1, 0 or NaN for each sample."""
        totals = self.totals
        relative_areas = np.ones(len(is_found))
        if totals.area:  # pixels have equal chances, and may have unequal areas
            relative_areas = self.samples.values[:, AREA_BAND] * totals.pixel_count / totals.area
        found = design.estimate(is_found * relative_areas)

        is_mapped = np.where(np.isnan(is_found), np.nan, self.samples.values[:, band])
        mapped_share = design.estimate(is_mapped * relative_areas).mean
        confirmed_share = design.estimate(is_mapped * is_found * relative_areas).mean

        estimate = min(found.mean, 1)
        low = None
        high = None
        standard_error = None
        if reason is None:
            # A stratum can hide no more false change than it seems to have, and no more missed change than it lacks.
            shares_found = np.minimum(found.moments.means, 1)
            low = max(estimate - found.margin(RARE_SURPRISE * shares_found), 0)
            high = min(estimate + found.margin(RARE_SURPRISE * (1 - shares_found)), 1)
            standard_error = found.standard_error
        mapped = float(totals.means_by_area[band])
        return {
            "samples": int(np.count_nonzero(~np.isnan(is_found))),
            "found": int(np.nansum(is_found)),
            "mapped": mapped,
            "estimate": estimate,
            "low": low,
            "high": high,
            "standard_error": standard_error,
            "mapped_m2": totals.in_square_metres(mapped),
            "area_m2": totals.in_square_metres(estimate),
            "low_m2": totals.in_square_metres(low),
            "high_m2": totals.in_square_metres(high),
            "standard_error_m2": totals.in_square_metres(standard_error),
            "users_accuracy": _ratio(confirmed_share, mapped_share),
            "producers_accuracy": _ratio(confirmed_share, found.mean),
            "no_interval": reason,
        }


def _ratio(part: float, whole: float) -> float | None:
    """Return a part as a share of the whole, or None if there is no whole."""
    if not whole:
        return None
    return part / whole
