"""Studies of how much variety a sampler setting gives, and what it costs.

`measure` scores texts, `sweep` tries settings on a model and `compare` sets sweeps side by side.
`cliches` lists what texts overuse, and `dataset` makes rows of JSON that do not repeat.
`ifeval`, `judge` and `study` check quality: by program, by models and by people.
"""

import lazy_loader

# The names are in __init__.pyi. Each is imported on first use, since torch takes seconds.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
