"""Record what a composite or a change was made from, and the command that makes it again."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from unmix.data.record import Signature
from unmix.utils.dates import parse_period
from unmix.utils.shell import command_line

MOST_NAMED_INPUTS = 2


class Provenance(Signature):
    """The keys that begin a run's record too. ``command_again`` is None if an input was only in memory."""

    source: str
    command: str
    command_again: str | None
    working_folder: str


def describe_provenance(
    command: str, inputs: Sequence[Any], output: Path, start: Any = None, end: Any = None
) -> Provenance:
    """Describe a call of the command with this name. An input is a path, results in memory, or a list of those."""
    sources = _flattened(inputs)
    folders = folders_of(sources)
    options = _period_options(start, end)
    command_again = None
    if None not in folders:
        again = f"{os.path.abspath(output)}_again"  # noqa: PTH100 (resolve would follow links)
        command_again = command_line(["unmix", command, *map(str, folders), *options, "-o", again, "--overwrite"])
    return {
        "source": _name_inputs(folders),
        "command": command_line(["unmix", command, *map(_as_typed, sources), *options, "-o", str(output)]),
        "command_again": command_again,
        "working_folder": str(Path.cwd()),
    }


def folders_of(inputs: Sequence[Any]) -> list[str | None]:
    """Return the absolute path of each input, or None for results that are only in memory."""
    folders: list[str | None] = []
    for source in _flattened(inputs):
        if isinstance(source, str | os.PathLike):
            folders.append(os.path.abspath(Path(source).expanduser()))  # noqa: PTH100
        else:
            folders.append(None)
    return folders


def _flattened(inputs: Sequence[Any]) -> list[Any]:
    """Replace each list among the inputs with its items."""
    sources = []
    for source in inputs:
        if isinstance(source, list | tuple):
            sources += _flattened(source)
        else:
            sources.append(source)
    return sources


def _as_typed(source: Any) -> str:
    """Return an input's word in a command. Results in memory have none, and get the name of their type."""
    if isinstance(source, str | os.PathLike):
        return str(os.fspath(source))
    return f"<{type(source).__name__}>"


def _period_options(start: Any, end: Any) -> list[str]:
    """Return the options that select a period, with its first and last day."""
    first_day, last_day = parse_period(start, end)
    options = []
    if start is not None:
        options += ["--from", first_day.isoformat()]
    if end is not None:
        options += ["--to", last_day.isoformat()]
    return options


def _name_inputs(folders: Sequence[str | None]) -> str:
    """Name the inputs for a heading, or the first of many."""
    names = [Path(folder or "results in memory").name for folder in folders]
    if len(names) > MOST_NAMED_INPUTS:
        return f"{names[0]} and {len(names) - 1:,} more"
    return " and ".join(dict.fromkeys(names))
