"""Finding, picking and counting a scene's materials."""

from typing import Any, Unpack

from unmix.data.endmembers import Endmembers
from unmix.data.library import Library
from unmix.endmembers.extract import count_pool
from unmix.endmembers.finding import Search
from unmix.endmembers.pool import gather_pool
from unmix.pipeline.calibrating import FromSamples
from unmix.pipeline.fitted import StoredModel
from unmix.pipeline.options.keyword_table import with_keywords
from unmix.pipeline.options.keywords import CountKeywords, ExtractKeywords, PickKeywords
from unmix.pipeline.options.settings import Settings
from unmix.pipeline.request import read_request
from unmix.prepare.picking import Picked
from unmix.prepare.scene import open_scene
from unmix.read.places.picks import Picks
from unmix.read.spectra_or_places import read_picks
from unmix.utils.errors import InputError, UsageError
from unmix.utils.workers import serial_blas


@with_keywords("extract_endmembers")
def extract_endmembers(data: Any, count: int | str = "auto", **options: Unpack[ExtractKeywords]) -> Endmembers:
    """Find the spectra of a scene's pure materials.

    Parameters
    ----------
    data : path, Cube, Library, DataArray or array
        An image or a table of spectra. An array has its bands on the last axis. Fill and bad bands are left out.
    count : int or "auto", default "auto"
        How many to find. With "auto" they are counted.
    **options
        The command's options for reading and for finding endmembers, spelt with underscores.

    Returns
    -------
    Endmembers
        Any known ones, and then from the darkest to the brightest, with NaN in the bands that were left out.

    Raises
    ------
    UnmixError
        If the scene cannot hold so many, or an option does not apply.

    Examples
    --------
    >>> import numpy as np
    >>> spectra = np.array([[0.1, 0.5, 0.2], [0.3, 0.4, 0.4]])
    >>> fractions = np.linspace([0, 1], [1, 0], 11)
    >>> extract_endmembers(fractions @ spectra, 2).spectra.round(3)
    array([[0.1, 0.5, 0.2],
           [0.3, 0.4, 0.4]])
    """
    request, settings = read_request(count, Settings.of("extract_endmembers", options))
    if isinstance(request, StoredModel | Library | Picks | FromSamples):
        raise UsageError("The count must be a whole number or 'auto'.")
    if settings.extraction.match is None:
        settings.refuse(("transform",), "needs a library as `match`")
    with serial_blas(), open_scene(data, settings.reading, settings.workers()) as scene:
        return Search(scene, request, settings.extractor, settings.extraction, settings.library).settled()


@with_keywords("pick_endmembers")
def pick_endmembers(data: Any, places: Any, **options: Unpack[PickKeywords]) -> Library:
    """Take the spectra at places whose materials are known.

    Parameters
    ----------
    data : path, Cube, DataArray or array
        An image. Only its valid pixels are taken.
    places : path or dict
        Points or polygons in any vector format, a table with ``row`` and ``col`` or with coordinates, or a raster of
        labels. A dict gives each material's (row, col), or a list of them.
    **options
        The command's options for reading, spelt with underscores, and ``class_column``.

    Returns
    -------
    Library
        A spectrum for each pixel, up to 400 of a class, with the column ``class``. Its ``notes`` name the picks that
        lie outside the scene or on pixels that are left out.

    Raises
    ------
    UnmixError
        If the places have no classes or no coordinate system, or none lies on a valid pixel.

    Examples
    --------
    >>> image = [[[0.1, 0.5, 0.2], [0.2, 0.4, 0.3], [0.3, 0.3, 0.4]]]
    >>> pick_endmembers(image, {"leaf": (0, 0), "soil": (0, 2)}).select("soil").spectra
    array([[0.3, 0.3, 0.4]])
    """
    settings = Settings.of("pick_endmembers", options)
    if (picks := read_picks(places, settings.library.class_column)) is None:
        raise InputError(
            "The places must be a layer of shapes, a table of pixels or coordinates, or a raster of labels."
        )
    with serial_blas(), open_scene(data, settings.reading, settings.workers()) as scene:
        return Picked.of(picks, scene).library(picks)


@with_keywords("count_endmembers")
def count_endmembers(data: Any, method: str = "elbow", **options: Unpack[CountKeywords]) -> int:
    """Estimate how many materials a scene holds. No seed changes the number.

    Parameters
    ----------
    data : path, Cube, Library, DataArray or array
        As for `extract_endmembers`, whose result also has the evidence for the number, as ``count``.
    method : str, default "elbow"
        Or "hysime". This is the keyword ``counter`` by position.
    **options
        The command's options for reading, spelt with underscores.

    Returns
    -------
    int
        The number of materials.

    Examples
    --------
    >>> import numpy as np
    >>> random = np.random.default_rng(0)
    >>> pixels = random.dirichlet([0.3] * 3, 2000) @ random.uniform(0.1, 0.6, (3, 30))
    >>> count_endmembers(pixels + random.normal(0, 0.001, pixels.shape))
    3
    """
    settings = Settings.of("count_endmembers", {"counter": method, **options})
    workers = settings.workers()
    with serial_blas(), open_scene(data, settings.reading, workers) as scene:
        if settings.extraction.counter == "elbow":  # as a run counts
            return len(Search(scene, None, settings.extractor, settings.extraction, settings.library).settled())
        return count_pool(gather_pool(scene.cube, scene.survey, workers), settings.extraction.counter).endmembers
