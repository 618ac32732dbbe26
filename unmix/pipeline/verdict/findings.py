"""Define the grades, and the findings of which a verdict consists."""

from unmix.data.record import FindingRecord, Region

GOOD = "good"
DOUBTFUL = "doubtful"
UNUSABLE = "unusable"

NEGLIGIBLE_MISFIT = 0.005  # as a share of the brightness. Below it, a model fits down to the noise.


def make_finding(grade: str, cause: str, next_step: str, place: str = "", where: Region | None = None) -> FindingRecord:
    """Make a finding. ``place`` is ``where`` in words, and both are empty if the finding concerns the whole scene."""
    return {"grade": grade, "cause": cause, "place": place, "next_step": next_step, "where": where}
