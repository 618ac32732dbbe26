"""An ``.npz`` file of arrays and one JSON text, which describes them. It holds no code, and no pickles are read."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from unmix.utils.arrays import Array
from unmix.utils.errors import InputError


def write_archive(path: Path, description: Any, named: Mapping[str, Array]) -> None:
    """An array within the description is stored beside the ``named`` ones, and the text gives its name."""
    arrays = dict(named)

    def as_json(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            arrays[key := f"array {len(arrays)}"] = value
            return {"array": key}
        return value.item() if isinstance(value, np.generic) else asdict(value)

    text = json.dumps(description, default=as_json).encode()
    with path.open("wb") as file:
        np.savez_compressed(file, description=np.frombuffer(text, np.uint8), **arrays)  # type: ignore[arg-type]


def read_archive(path: Path) -> tuple[Any, dict[str, Array]]:
    """The description, with its arrays back in their places; and all arrays by their names."""

    def with_array(fields: dict[str, Any]) -> Any:
        return arrays[fields["array"]] if isinstance(fields.get("array"), str) else fields

    with path.open("rb") as file:
        try:
            arrays = dict(np.load(file, allow_pickle=False))
            return json.loads(arrays.pop("description").tobytes(), object_hook=with_array), arrays
        except Exception as error:  # NumPy, zipfile and zlib each have errors of their own for a damaged file
            raise InputError("It is damaged, or unmix did not write it.") from error
