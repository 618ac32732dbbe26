"""Read the mineral out of a spectrum's name, such as "Alunite GDS84 Na03", and recognise the names of mixtures."""

import re

from unmix.data.library import Library

LEADING_FILE_NAME = re.compile(r"^\S+\.[a-z]{3}\s+(?=\S)")
PLAIN_WORD = re.compile(r"[^\W\d_][^\W\d_A-Z]+")  # two letters or more, with no capital after the first
TRAILING_NUMBER = re.compile(r"(?<=.)_\d+$")
WORD_STEM = re.compile(r"[A-Za-z][a-z]{3,}")
MIXTURE_SIGN = re.compile("[+/]")


def minerals_of(library: Library) -> tuple[str, ...]:
    """Return the mineral in the name of each spectrum."""
    return tuple(mineral_of(name) for name in library.names)


def mineral_of(name: str) -> str:
    """Return a spectrum's name up to the code of its sample.

    >>> [mineral_of(name) for name in ("alunite1.spc Alunite GDS84 Na03", "Kaolinite_2", "red clay tile 3")]
    ['Alunite', 'Kaolinite', 'red clay tile']
    """
    words = LEADING_FILE_NAME.sub("", name).split()
    if not words:
        return name
    kept_words = [words[0]]
    for word in words[1:]:
        if not PLAIN_WORD.fullmatch(word):
            break
        kept_words.append(word)
    return TRAILING_NUMBER.sub("", " ".join(kept_words))


def names_mineral(mixture: str, mineral: str) -> bool:
    """Tell whether the name of a mixture contains a mineral's name, in full or cut short.

    >>> [names_mineral("Alunite0.5+Kaol_KGa-1", mineral) for mineral in ("Kaolinite", "Alunite", "Calcite")]
    [True, True, False]
    """
    stems = tuple(stem.lower() for stem in WORD_STEM.findall(mixture))
    return mineral.isalpha() and mineral.lower().startswith(stems)


def are_mixtures(library: Library) -> list[bool]:
    """Tell which spectra are named as mixtures, such as 'Kaolin/Smect', of a mineral that the library also has pure."""
    minerals = minerals_of(library)
    pure_minerals = {mineral for mineral in minerals if mineral.isalpha()}
    mixtures = set()
    for name in set(minerals):
        if MIXTURE_SIGN.search(name) and any(names_mineral(name, mineral) for mineral in pure_minerals):
            mixtures.add(name)
    return [name in mixtures for name in minerals]
