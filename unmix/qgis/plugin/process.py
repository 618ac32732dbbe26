"""Running the installed unmix, and passing on its progress and its messages."""

import os
import queue
import re
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from typing import IO, Any, Optional

from qgis.core import QgsProcessingException

PATIENCE = 30  # the seconds that a cancelled run gets to clear up


def run_command(program: dict[str, Any], words: list[str], feedback: Any) -> bool:
    """Returns False if the user cancelled it."""
    if not Path(program["words"][0]).exists():
        raise QgsProcessingException(
            f"unmix is no longer installed with {program['words'][0]}. Run 'unmix qgis-plugin' and install that ZIP."
        )
    feedback.pushCommandInfo(" ".join(["unmix", *words]))
    with tempfile.TemporaryDirectory() as folder:
        cancel_file = Path(folder, "cancel")
        variables = {**os.environ, **program["variables"], "UNMIX_CANCEL_FILE": str(cancel_file)}
        with subprocess.Popen(
            [*program["words"], *words],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            env={name: value for name, value in variables.items() if value is not None},
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        ) as process:
            printed = _follow(process, cancel_file, feedback)
    if process.returncode and not feedback.isCanceled():
        cause = "\n".join(printed).partition("Error: ")[2]
        raise QgsProcessingException(cause or f"unmix ended with status {process.returncode}.")
    return not process.returncode


def _follow(process: Any, cancel_file: Path, feedback: Any) -> list[str]:
    """A thread reads, so that Cancel works while the command is silent too."""
    lines: queue.Queue[Optional[str]] = queue.Queue()
    threading.Thread(target=_forward, args=(process.stdout, lines), daemon=True).start()
    printed: list[str] = []
    stage, deadline = "", None
    while True:
        if feedback.isCanceled() and deadline is None:
            cancel_file.touch()
            deadline = time.monotonic() + PATIENCE
        if deadline is not None and time.monotonic() > deadline:
            process.kill()
        try:
            if (line := lines.get(timeout=0.1)) is None:
                return printed
        except queue.Empty:
            continue
        if progress := re.fullmatch(r"progress: (.*) (\d+)%", line):
            if progress[1] != stage:
                feedback.setProgressText(stage := progress[1])
            feedback.setProgress(int(progress[2]))
        else:
            printed.append(line)
            feedback.pushConsoleInfo(line.replace("  ", "\u00a0\u00a0"))  # the log would close up the columns


def _forward(stream: IO[str], lines: "queue.Queue[Optional[str]]") -> None:
    for line in stream:
        lines.put(line.rstrip())
    lines.put(None)
