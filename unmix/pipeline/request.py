"""What ``endmembers`` asks for: a fitted model, spectra, places to take them from, a number to find, or a count."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from unmix.data.library import Library
from unmix.data.maps import Maps
from unmix.pipeline.calibrating import FromSamples, earlier_calibration
from unmix.pipeline.fitted import StoredModel
from unmix.pipeline.joining import is_count, is_list_of_libraries, is_model, read_libraries
from unmix.pipeline.options.keyword_table import keywords_of, sections
from unmix.pipeline.options.settings import Settings
from unmix.prepare.screening.survey import OTHER_BANDS
from unmix.read.places.picks import Picks
from unmix.read.spectra_or_places import spectra_or_places
from unmix.utils.class_pairing import parse_changes
from unmix.utils.errors import InputError, UsageError
from unmix.utils.parameters import is_whole
from unmix.write.folder import Record

Request = StoredModel | Library | Picks | FromSamples | int | None
"""None asks for the materials to be counted."""


def read_request(endmembers: Any, settings: Settings) -> tuple[Request, Settings]:
    """Read the libraries before any time is spent on the cube. ``known`` and ``match`` come back ready for use."""
    earlier = earlier_calibration(settings.calibration) or {}
    if earlier.get("learning", {}).get("method", "weights") != "weights" and not _names_weights(settings, earlier):
        return _calibrated_earlier(endmembers, settings), settings
    if not is_count(endmembers):
        settings.refuse(
            ("known", "match", "extractor", "counter"), "applies only when endmembers are found in the scene"
        )
        return (_read_model if is_model(endmembers) else read_given)(endmembers, settings), settings
    if isinstance(endmembers, str):
        endmembers = None if endmembers.strip().lower() == "auto" else int(endmembers)
    if endmembers is not None:
        if not (is_whole(endmembers) and endmembers >= 1):
            raise UsageError(f"`endmembers` must be a whole number from 1 up, 'auto' or a library, not {endmembers}.")
        settings.refuse(("counter",), "applies only when the materials are counted, with `endmembers='auto'`")
    settings.refuse(("prune",), "needs a library as `endmembers`")
    extraction, use = settings.extraction, settings.library
    match = None if extraction.match is None else read_libraries(extraction.match, use.class_column)
    if settings.calibration is not None and not earlier and extraction.known is None and match is None:
        settings.refuse(("extractor", "counter", "select", "library_scale"), "does not apply to the known classes")
        return FromSamples(None if endmembers is None else int(endmembers)), settings
    if extraction.known is not None:
        extraction = replace(extraction, known=read_given(extraction.known, settings))
    else:
        settings.refuse(("library_scale",), "needs a library as `endmembers` or `known`")
        if match is None:
            settings.refuse(("select", "class_column"), "needs a library, as `endmembers`, `known` or `match`")
        if match is not None and use.select is not None:
            match = match.select(use.select)
        if match is not None and use.class_column:
            match = replace(match, names=match.column(use.class_column), attributes={})
    count = None if endmembers is None else int(endmembers)
    return count, replace(settings, extraction=replace(extraction, match=match))


def _names_weights(settings: Settings, earlier: Record) -> bool:
    """The ``run.json`` of calibrated powders stands for their weights alone, which hold on any bands."""
    return "calibration" in earlier and str(settings.calibration).lower().endswith(".json")


def _calibrated_earlier(endmembers: Any, settings: Settings) -> StoredModel:
    """A correction belongs to the model that it was learnt for, so that is applied whole."""
    source = settings.calibration
    stored = stored_model_of(Path(source).parent if str(source).lower().endswith(".json") else source)
    given = None if is_count(endmembers) else read_given(endmembers, settings)
    if isinstance(given, Library) and not set(given.names) & set(stored.model.library.names):
        raise InputError("The calibration was learnt for other endmembers. Give its results alone, as `endmembers`.")
    return stored


def _read_model(source: Any, settings: Settings) -> StoredModel:
    fixed = {*sections()["Methods"], *sections()["Models"], *sections()["Libraries"]} - set(keywords_of("apply"))
    settings.refuse(
        sorted(fixed - {"rename"}), f"would change a fitted model, which is applied as it is. {OTHER_BANDS[:-1]}"
    )
    stored = stored_model_of(source)
    if settings.methods.uncertainty is not None and "uncertainty" not in (own.name for own in stored.model.outputs):
        raise UsageError("`uncertainty` needs a model that was fitted with error bars.")
    return stored.renamed(parse_changes(settings.library.rename)) if settings.library.rename else stored


def stored_model_of(source: Any) -> StoredModel:
    """The model itself, or that of a result, a folder or a file."""
    if not isinstance(source, Maps):
        return source if isinstance(source, StoredModel) else StoredModel.read(source)
    if not isinstance(stored := getattr(source, "stored_model", None), StoredModel):
        raise InputError(f"This result holds no model that can be opened. {OTHER_BANDS}")
    return stored


def read_given(source: Any, settings: Settings) -> Library | Picks:
    if is_list_of_libraries(source):
        return read_libraries(source, settings.library.class_column)
    given = spectra_or_places(source, settings.library.class_column)
    if isinstance(given, Picks):
        settings.refuse(("library_scale",), "does not apply to places, whose spectra are the cube's own")
    return given
