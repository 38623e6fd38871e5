"""The Stroop test: how much a word's usual meaning interferes with a local definition.

`measure` runs the test and `analyze` fits its regression. `patch` finds where in the model the
conflict is settled, and `audit` finds the terms of a contract that a model gets wrong.
"""

import lazy_loader

# The names are in __init__.pyi. Each is imported on first use, since torch takes seconds.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
