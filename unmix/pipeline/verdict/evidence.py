"""Gather what the verdict's checks look at, and describe places in the scene for their findings."""

from dataclasses import dataclass

from unmix.data.grid import Grid
from unmix.data.record import Region, RunRecord
from unmix.models.base import FittedModel
from unmix.models.doubt import DOUBT
from unmix.pipeline.verdict.tally import Tally, densest_region, map_position
from unmix.pipeline.verdict.thresholds import FitThresholds
from unmix.utils.arrays import Ints
from unmix.utils.names import item_noun


@dataclass(frozen=True)
class Evidence:
    """All that is known of a run when its pixels are unmixed.

    ``grid`` and ``tally`` count rows and columns within the unmixed window. Findings count them in the whole cube.
    """

    record: RunRecord
    model: FittedModel
    grid: Grid
    tally: Tally
    thresholds: FitThresholds

    @property
    def is_image(self) -> bool:
        """Whether the data is an image, and not a table of spectra."""
        return self.record["cube"]["is_image"]

    @property
    def items(self) -> str:
        """The word "pixels" or "spectra"."""
        return item_noun(self.record)

    @property
    def valid_pixels(self) -> int:
        """The number of valid pixels. It is at least 1, so that it can be a divisor."""
        return max(self.record["pixels"]["valid"], 1)

    @property
    def has_extracted_endmembers(self) -> bool:
        """Whether any endmember was extracted from a scene, be it this one or another."""
        return any(origin.support for origin in self.model.library.origins)

    @property
    def has_named_groups(self) -> bool:
        """Whether the spectra are named groups that are in doubt. Only those and extracted endmembers ever are."""
        return DOUBT in self.model.details and not self.has_extracted_endmembers

    @property
    def is_blind(self) -> bool:
        """Whether the endmembers were extracted from this very scene."""
        return self.record["library"]["from_this_scene"]

    @property
    def signal(self) -> str:
        """The word for what the misfit is a share of."""
        return "features" if self.thresholds.is_of_features else "brightness"

    def in_whole_cube(self, row: int, col: int) -> tuple[int, int]:
        """Convert a row and a column of the unmixed window to those of the whole cube."""
        window = self.record["cube"]["window"]
        if window is None:
            return row, col
        return row + window["row"], col + window["column"]

    def densest_region(self, counts_by_cell: Ints) -> Region | None:
        """Return the part of the whole cube that has the most pixels of some kind, or None if there are none."""
        region = densest_region(counts_by_cell, self.grid)
        if region is None:
            return None
        top, left = self.in_whole_cube(region["rows"][0], region["columns"][0])
        bottom, right = self.in_whole_cube(region["rows"][1], region["columns"][1])
        return {**region, "rows": [top, bottom], "columns": [left, right]}

    def describe_region(self, region: Region | None) -> str:
        """Return a sentence that sends the reader to a region of the whole cube, or "" for no region."""
        if region is None:
            return ""
        top, bottom = region["rows"]
        left, right = region["columns"]
        if not self.is_image:
            return f"Look first at spectra {left + 1} to {right + 1}."
        sentence = f"Look first at rows {top}-{bottom}, columns {left}-{right}"
        if region["position"] is not None:
            x, y = region["position"]
            sentence += f" (around x {x:.7g}, y {y:.7g})"
        return f"{sentence}."

    def region_of_pixel(self, row: int, col: int) -> Region:
        """Return one pixel of the unmixed window as a region of the whole cube."""
        cube_row, cube_col = self.in_whole_cube(row, col)
        return {
            "rows": [cube_row, cube_row],
            "columns": [cube_col, cube_col],
            "position": map_position(self.grid, row, col),
        }

    def describe_pixel(self, row: int, col: int) -> str:
        """Name one pixel of the unmixed window, as in "the pixel at row 3, column 7" or "spectrum number 8"."""
        cube_row, cube_col = self.in_whole_cube(row, col)
        if self.is_image:
            return f"the pixel at row {cube_row}, column {cube_col}"
        return f"spectrum number {cube_col + 1}"
