"""Take private paths out of a record. A page is made to be passed on, so it names no folder that was not typed."""

import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

from unmix.data.record import CallRecord
from unmix.utils.shell import command_line, split_command_line

AnyRecord = TypeVar("AnyRecord", bound=CallRecord)


def for_sharing(record: AnyRecord) -> AnyRecord:
    """Return a copy of a record in which each path starts from the working folder or from ``~``, as it was typed."""
    return cast(AnyRecord, _map_texts(dict(record), path_shortener(record["working_folder"])))


def command_for_sharing(command: str, command_again: str, working_folder: str) -> str:
    """Return the command that repeats a composite or a change, with its paths as the first command had them typed.

    The paths of ``command_again`` are absolute, and one that began with ``..`` no longer holds the working folder.
    """
    _, _, first_input, *_ = split_command_line(command)
    words = split_command_line(command_again)
    if not Path(first_input).expanduser().is_absolute():
        words = [_relative_path(word, working_folder) for word in words]
    return path_shortener(working_folder)(command_line(words))


def _relative_path(word: str, working_folder: str) -> str:
    """Give an absolute path from the working folder, if they are on one drive. Any other word stays as it is."""
    if Path(word).is_absolute() and Path(word).anchor == Path(working_folder).anchor:
        return os.path.relpath(word, working_folder)
    return word


def path_shortener(working_folder: str) -> Callable[[str], str]:
    """Return a function that shortens every path in a text which begins with the working folder or the home folder."""
    home = os.path.expanduser("~")  # noqa: PTH111 (unlike Path.home, this never raises)
    replacements = _replacements(home, f"~{os.sep}")
    if working_folder != home:
        replacements |= _replacements(working_folder, "")
    if not replacements:
        return str

    # Where one folder lies in the other, the deeper one must match first.
    longest_first = sorted(replacements, key=len, reverse=True)
    alternatives = "|".join(map(re.escape, longest_first))
    pattern = re.compile(rf"(?<![\w.])(?:{alternatives})")
    return partial(pattern.sub, lambda match: replacements[match[0]])


def _replacements(folder: str, replacement: str) -> dict[str, str]:
    """Map each spelling of a folder at the start of a path to its replacement. The root folder hides nothing."""
    if not Path(folder).name:
        return {}
    as_quoted_in_a_command = folder.replace("'", "'\"'\"'")
    return {folder + os.sep: replacement, as_quoted_in_a_command + os.sep: replacement}


def _map_texts(value: Any, change: Callable[[str], str]) -> Any:
    """Return a copy of nested dictionaries and lists, with a function applied to each text that is not a key."""
    if isinstance(value, dict):
        return {key: _map_texts(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_map_texts(item, change) for item in value]
    if isinstance(value, str):
        return change(value)
    return value
