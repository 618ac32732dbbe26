"""A blind run unmixes while it looks for rare materials, and goes back only if it finds one."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from unmix.endmembers.finding import Search
from unmix.pipeline.fitting import job_for
from unmix.pipeline.job import Job
from unmix.pipeline.options.settings import Settings
from unmix.pipeline.request import Request
from unmix.pipeline.verdict.tally import Tally
from unmix.prepare.problem import Problem
from unmix.prepare.scene import PreparedScene

Outcome = TypeVar("Outcome")
Confirm = Callable[[Tally], None]
"""Called with the totals of the pass, before its results are kept."""


class _RevisedError(Exception):
    """The results so far rest on other endmembers."""


def in_one_pass(
    scene: PreparedScene, request: Request, settings: Settings, unmix: Callable[[Job, Problem, Confirm], Outcome]
) -> Outcome:
    search = None
    if request is None or isinstance(request, int):
        search = Search(scene, request, settings.extractor, settings.extraction, settings.library)

    def confirm(tally: Tally) -> None:
        if search and tally.extremes and search.revise(tally.extremes.sample):
            raise _RevisedError

    if search and search.wanted:
        job, problem = job_for(scene, request, settings, search)
        with suppress(_RevisedError):
            return unmix(replace(job, extremes=search.wanted), problem, confirm)
    return unmix(*job_for(scene, request, settings, search), confirm)
