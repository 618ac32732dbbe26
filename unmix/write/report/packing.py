"""Put values and the script into a page. Values go in as JSON, with arrays as base64, for ``script/data.js``."""

import base64
import json
import math
import re
from importlib.resources import files
from typing import Any

import numpy as np

from unmix.utils.arrays import Array, Floats
from unmix.write.scales import round_to_digits
from unmix.write.templating import script_hash

Payload = dict[str, Any]

IMPORT = re.compile(r'(?m)^import [^;]*"\./(\w+)\.js";\n')


def script_values(payload: Payload, *entry_modules: str) -> dict[str, str]:
    """Return what page.html needs to run some modules of ``script/`` on a payload."""
    script = _joined_script(("page", *entry_modules))
    # Inside a script element, only "<" could end the text or begin a comment.
    text = json.dumps(payload, separators=(",", ":")).replace("<", "\\u003c")
    return {"payload": text, "script": script, "script_hash": script_hash(script)}


def _joined_script(entry_modules: tuple[str, ...]) -> str:
    """Join some modules and all that they import, since a page that is one file can import nothing.

    No two modules may have the same name at their top level, and their imports may form no circle.
    """
    sources: dict[str, str] = {}
    for name in entry_modules:
        _add_module(name, sources)
    return re.sub(r"(?m)^export ", "", IMPORT.sub("", "\n".join(sources.values())))


def _add_module(name: str, sources: dict[str, str]) -> None:
    """Add a module's source after the sources of its imports, unless it is there already."""
    if name in sources:
        return
    source = (files("unmix.write.report") / "script" / f"{name}.js").read_text(encoding="utf-8")
    for imported in IMPORT.findall(source):
        _add_module(imported, sources)
    sources[name] = source


def quantise(values: Array, level_bytes: int = 2) -> Payload:
    """Pack values as levels, from which each is restored as ``least + size * level``. The top level means no value."""
    no_value = 256**level_bytes - 1
    is_known = np.isfinite(values)
    least = 0.0
    if is_known.any():
        least = float(values.min(where=is_known, initial=np.inf))
    most = float(values.max(where=is_known, initial=least))
    level_size = (most - least) / (no_value - 1)

    levels = values.astype(np.float64) - least
    if level_size:
        levels = np.rint(levels / level_size)
    packed_levels = pack(np.where(is_known, levels, no_value), f"<u{level_bytes}")
    return {"least": least, "size": level_size, "bytes": level_bytes, "levels": packed_levels}


def pack(values: Array, dtype: str) -> str:
    """Return an array's bytes in some type, as base64."""
    return base64.b64encode(np.asarray(values, dtype).tobytes()).decode()


def as_list(values: Floats) -> list[float | None]:
    """Return a line's values for JSON: rounded to five digits, and with None at each gap."""
    return [round_to_digits(value, 5) if math.isfinite(value) else None for value in values.tolist()]
