"""Command lines as this system's shell takes them."""

import os
import re
import shlex
from collections.abc import Iterable

IS_WINDOWS = os.name == "nt"


def command_line(words: Iterable[str]) -> str:
    return " ".join(map(_quoted_for_windows, words)) if IS_WINDOWS else shlex.join(words)


def words_of(line: str) -> list[str]:
    """The words of a recorded command. On Windows a backslash belongs to a path."""
    return shlex.split(line.replace("\\", "\\\\") if IS_WINDOWS else line)


def _quoted_for_windows(word: str) -> str:
    """Double quotes serve both cmd.exe and PowerShell. `subprocess.list2cmdline` would leave & and ( bare."""
    if re.fullmatch(r"[\w./\\:=+-]+", word):
        return word
    return '"' + re.sub(r'(\\*)("|\Z)', r"\1\1\2\2", word) + '"'
