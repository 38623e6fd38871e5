"""SCOTT: distilling a small model whose answers follow its own reasoning.

`run` does the three stages: `rationalize`, `train` and `evaluate`. `load_student` opens the result.
"""

import lazy_loader

# The names are in __init__.pyi. Each is imported on first use, since torch takes seconds.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
