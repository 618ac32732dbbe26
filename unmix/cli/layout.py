"""Lay text out in columns for the terminal."""

from collections.abc import Iterable, Mapping, Sequence

Sections = Mapping[str, Sequence[str | None]]
"""The lines under each label. A line that is None or empty is not shown, and nor is a label without lines."""

COLUMN_GAP = "  "


def in_sections(sections: Sections) -> str:
    """Write each section's lines beside its label.

    >>> print(in_sections({"Read": ["cube.hdr"], "Count": [None], "Note": ["One.", "Two."]}))
    Read  cube.hdr
    Note  One.
          Two.
    """
    rows = []
    for label, lines in sections.items():
        rows += [(label, line) for line in lines if line]
    return labelled(rows)


def labelled(facts: Iterable[tuple[str, str]]) -> str:
    """Write labels and texts in two columns. A label that repeats the one above is left out."""
    rows = list(facts)
    width = max(len(label) for label, _ in rows)
    lines = []
    previous_label = None
    for label, text in rows:
        shown_label = "" if label == previous_label else label
        lines.append(shown_label.ljust(width) + COLUMN_GAP + text)
        previous_label = label
    return "\n".join(lines)


def aligned(rows: list[list[str]]) -> list[str]:
    """Return the lines of a table whose rows have a name, some numbers and a remark.

    Names are aligned to the left, and numbers to the right. A column of numbers that is empty is left out.

    >>> aligned([["soil", "5.0%", "", "dry"], ["water", "95.0%", "", ""]])
    ['soil    5.0%  dry', 'water  95.0%']
    """
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for name, *numbers, remark in rows:
        cells = [name.ljust(widths[0])]
        for number, width in zip(numbers, widths[1:-1], strict=True):
            if width > 0:
                cells.append(number.rjust(width))
        cells.append(remark)
        lines.append(COLUMN_GAP.join(cells).rstrip())
    return lines
