"""Find fonts for names in any script. A page has the browser to do that, but a picture does not."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

# The default font is known to have these signs, and all the letters of Latin, Greek and Cyrillic.
LAST_COMMON_LETTER = "\u052f"
COMMON_SIGNS = "…–—−²°×±"


def text_and_font(text: str) -> tuple[str, str | None]:
    """Return the text to draw, and the file of another font if the default font lacks some of its letters.

    If no font has them, the rare letters are replaced by their codes, so that names can still be told apart.
    """
    rare_letters = frozenset(letter for letter in text if letter > LAST_COMMON_LETTER and letter not in COMMON_SIGNS)
    if not rare_letters or _has_letters(default_font(), rare_letters):
        return text, None

    font = _find_font_with(rare_letters)
    if font is not None:
        return text, font
    codes = {ord(letter): f"[{ord(letter):X}]" for letter in rare_letters}
    return text.translate(codes), None


@cache
def default_font() -> str:
    """Return the file of Matplotlib's default font, without taking the time to import Matplotlib."""
    spec = find_spec("matplotlib")
    assert spec and spec.origin
    return str(Path(spec.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf")


@cache
def _find_font_with(letters: frozenset[str]) -> str | None:
    """Return the file of an installed font that has these letters and Latin ones. Plain fonts are preferred."""
    from matplotlib.font_manager import findSystemFonts

    plain_first = sorted(findSystemFonts(), key=lambda file: ("Regular" not in file, "Sans" not in file, file))
    for font in plain_first:
        if _has_letters(font, letters | {"a"}):
            return font
    return None


def _has_letters(font: str, letters: frozenset[str]) -> bool:
    """Tell whether a font has all these letters."""
    return _letter_codes(font).issuperset(map(ord, letters))


@cache
def _letter_codes(font: str) -> frozenset[int]:
    """Read the codes of all the letters that a font has."""
    from matplotlib.ft2font import FT2Font

    try:
        return frozenset(FT2Font(font).get_charmap())
    except (OSError, RuntimeError):  # a font of pictures, or a damaged one
        return frozenset()
