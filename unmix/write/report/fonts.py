"""Fonts for names in any script. Pictures have no browser to find one for them."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

LAST_COMMON_LETTER = "\u052f"  # the usual font has all of Latin, Greek and Cyrillic
COMMON_SIGNS = "…–—−²°×±"


@cache
def usual_font() -> str:
    """Matplotlib's own, found without the time that importing it takes."""
    spec = find_spec("matplotlib")
    assert spec and spec.origin
    return str(Path(spec.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf")


def text_and_font(text: str) -> tuple[str, str | None]:
    """The text, and a font's file if the usual one lacks its letters. Those that no font has become their codes."""
    rare = frozenset(letter for letter in text if letter > LAST_COMMON_LETTER and letter not in COMMON_SIGNS)
    if not rare or _letters_of(usual_font()) >= set(map(ord, rare)):
        return text, None
    if font := _font_with(rare):
        return text, font
    return "".join(f"[{ord(letter):X}]" if letter in rare else letter for letter in text), None


@cache
def _font_with(letters: frozenset[str]) -> str | None:
    from matplotlib.font_manager import findSystemFonts

    wanted = {*map(ord, letters), ord("a")}
    plain_first = sorted(findSystemFonts(), key=lambda file: ("Regular" not in file, "Sans" not in file, file))
    return next((file for file in plain_first if _letters_of(file) >= wanted), None)


@cache
def _letters_of(font: str) -> frozenset[int]:
    from matplotlib.ft2font import FT2Font

    try:
        return frozenset(FT2Font(font).get_charmap())
    except (OSError, RuntimeError):  # a font of pictures, or a damaged one
        return frozenset()
