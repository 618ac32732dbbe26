"""Join and split command lines as this system's shell does."""

import os
import re
import shlex
from collections.abc import Iterable

IS_WINDOWS = os.name == "nt"


def command_line(words: Iterable[str]) -> str:
    """Join words into a line that can be pasted into this system's shell."""
    if IS_WINDOWS:
        return " ".join(map(_quote_for_windows, words))
    return shlex.join(words)


def split_command_line(line: str) -> list[str]:
    """Split a recorded command into its words."""
    if IS_WINDOWS:
        line = line.replace("\\", "\\\\")  # a backslash belongs to a path, and escapes nothing
    return shlex.split(line)


def _quote_for_windows(word: str) -> str:
    """Put a word in double quotes if it needs them. Both cmd.exe and PowerShell understand those.

    `subprocess.list2cmdline` would leave & and ( unquoted.
    """
    if re.fullmatch(r"[\w./\\:=+-]+", word):
        return word
    # Double each quote, and the backslashes that come before a quote or at the end.
    escaped = re.sub(r'(\\*)("|\Z)', r"\1\1\2\2", word)
    return f'"{escaped}"'
