from .study import run as run
