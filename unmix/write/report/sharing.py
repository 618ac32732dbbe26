"""A page is made to be passed on, so it names no folder that the user did not type."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any


def for_sharing(record: Mapping[str, Any]) -> dict[str, Any]:
    """The record with its paths as they were typed: from the working folder, or from ``~``."""
    folders = {record["working_folder"]: "", os.path.expanduser("~"): f"~{os.sep}"}  # noqa: PTH111 (never raises)
    short = {
        spelling + os.sep: start
        for folder, start in reversed(folders.items())
        if Path(folder).name
        for spelling in (folder, folder.replace("'", "'\"'\"'"))  # as a command quotes it
    }
    # Where one folder lies in the other, the deeper one counts.
    pattern = re.compile(rf"(?<![\w.])(?:{'|'.join(map(re.escape, sorted(short, key=len, reverse=True)))})")

    def shortened(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: shortened(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return list(map(shortened, value))
        return pattern.sub(lambda found: short[found[0]], value) if short and isinstance(value, str) else value

    return {key: shortened(value) for key, value in record.items()}
