"""A run as a command line, for its record."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from unmix.models import MODELS
from unmix.pipeline.joining import is_list_of_libraries
from unmix.pipeline.options.keyword_table import all_keywords
from unmix.pipeline.options.settings import Settings
from unmix.pipeline.record import EXECUTION_SETTINGS, as_typed
from unmix.read.places.vectors import LAYER_MARK
from unmix.utils.errors import as_flags
from unmix.utils.parameters import describe_parameters
from unmix.utils.settings import Reading
from unmix.utils.shell import command_line
from unmix.write.folder import Record


def describe_commands(cubes: Sequence[Any], endmembers: Any, output: Path, settings: Settings) -> Record:
    """The command as it was typed; one that repeats the run from any folder; and the options that read the cube."""
    given = {name: value for name, value in settings.changed().items() if name not in EXECUTION_SETTINGS}
    sources = endmembers if is_list_of_libraries(endmembers) else [endmembers]
    typed = [*(str(as_typed(cube)) for cube in cubes), *_endmember_words(map(as_typed, sources)), *_words(given)]
    typed += ["-o", str(output)]
    joins_others = any(is_list_of_libraries(given.get(name)) for name in ("known", "match"))
    given = {name: _absolute(value) if all_keywords()[name].takes_a_file else value for name, value in given.items()}
    again = [*map(_absolute, cubes), *_endmember_words(map(_absolute, sources)), *_words(given)]
    named = output / "unmix" if output.name in ("", "..") else output
    again += ["-o", f"{named.absolute()}_again", "--overwrite"]
    # What was only in memory, such as an array or a model of one's own, has no word in a command.
    is_typable = not any(re.fullmatch(r"<\w+>", word) for word in again) and settings.flat()["model"] in MODELS
    reading = {name: value for name, value in given.items() if name in describe_parameters(Reading)}
    return {
        "command": command_line(["unmix", *typed]),
        "command_again": command_line(["unmix", *again]) if is_typable and not joins_others else None,
        "reading_options": command_line(_words(reading)),
        "working_folder": str(Path.cwd()),
    }


def _endmember_words(sources: Iterable[Any]) -> list[str]:
    return [word for source in sources for word in ("--endmembers", str(source))]


def _absolute(value: Any) -> str:
    text = str(as_typed(value))
    file, mark, layer = text.partition(LAYER_MARK)
    is_path = not text.isdecimal() and text != "auto" and os.path.exists(Path(file).expanduser())  # noqa: PTH110
    if isinstance(value, list | tuple) and not is_path:
        return ",".join(map(str, value))
    return f"{Path(file).expanduser().absolute()}{mark}{layer}" if is_path else text


def _words(options: Record) -> list[str]:
    words = []
    for name, value in options.items():
        typed, flag = as_typed(value), as_flags(f"`{name}`")
        if isinstance(typed, bool):
            words.append(as_flags(f"`{name}={typed}`"))
        elif all_keywords()[name].argument_count > 1:
            words += [flag, *(str(number).removesuffix(".0") for number in typed)]
        else:
            words += [flag, ",".join(map(str, typed)) if isinstance(typed, list) else str(typed)]
    return words
