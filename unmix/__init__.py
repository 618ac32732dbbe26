"""Hyperspectral unmixing: from an imaging spectrometer's cube to abundance maps.

The public names are listed in ``__init__.pyi``. Each is imported when it is first used, so that ``unmix --help``
answers at once.
"""

import lazy_loader

from unmix.utils.version import __version__ as __version__

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
