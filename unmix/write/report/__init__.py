"""Make what people look at: the page, the quicklook and the figures. All are drawn from a result's maps and record."""

import lazy_loader

# `figures` imports Matplotlib, which a run on an image does not need.
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, ["figures"])
