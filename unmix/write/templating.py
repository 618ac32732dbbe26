"""Templates, in which every value is escaped."""

from typing import Any

import jinja2

_environment = jinja2.Environment(
    loader=jinja2.PackageLoader("unmix.write"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(template: str, **values: Any) -> bytes:
    """UTF-8, with a question mark for any byte of a file name that is not text."""
    return _environment.get_template(template).render(**values).encode(errors="replace")
