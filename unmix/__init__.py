"""Hyperspectral unmixing: from an imaging spectrometer's cube to abundance maps.

Names are imported when they are first used, so that ``unmix --help`` answers at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from unmix.core.errors import BatchError, UnmixError
from unmix.core.version import __version__

if TYPE_CHECKING:
    from unmix import adaptive, xr
    from unmix.core.bands import Bands
    from unmix.core.cube import Cube
    from unmix.core.grid import Grid
    from unmix.core.library import Library
    from unmix.core.result import Result
    from unmix.formats.cubes import open_cube
    from unmix.formats.libraries import read_library
    from unmix.pipeline.batch import Batch
    from unmix.pipeline.finding import count_endmembers, extract_endmembers
    from unmix.pipeline.in_memory import solve
    from unmix.pipeline.run import run
    from unmix.pipeline.simulation import simulate
    from unmix.pipeline.single import Run
    from unmix.pipeline.stored import read_result
    from unmix.report import figures

_MODULES = {"adaptive": "adaptive", "figures": "report.figures", "xr": "xr"}
_HOMES = {
    "Bands": "core.bands",
    "Batch": "pipeline.batch",
    "Cube": "core.cube",
    "Grid": "core.grid",
    "Library": "core.library",
    "Result": "core.result",
    "Run": "pipeline.single",
    "count_endmembers": "pipeline.finding",
    "extract_endmembers": "pipeline.finding",
    "open_cube": "formats.cubes",
    "read_library": "formats.libraries",
    "read_result": "pipeline.stored",
    "run": "pipeline.run",
    "simulate": "pipeline.simulation",
    "solve": "pipeline.in_memory",
}
__all__ = [
    "Bands", "Batch", "BatchError", "Cube", "Grid", "Library", "Result", "Run", "UnmixError", "__version__",
    "adaptive", "count_endmembers", "extract_endmembers", "figures", "open_cube", "read_library",
    "read_result", "run", "simulate", "solve", "xr",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"unmix.{_MODULES[name]}")
    if name in _HOMES:
        return getattr(import_module(f"unmix.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'unmix' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
