"""What people look at: figures, the page and QGIS styles, all drawn from a `Result`."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, ["figures"])  # which imports matplotlib
