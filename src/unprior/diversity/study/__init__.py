"""A blinded comparison of two conditions by people: `export` the pairs, `analyze` the ratings."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
