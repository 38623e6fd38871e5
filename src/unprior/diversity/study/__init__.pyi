from .analysis import analyze as analyze
from .pairs import export as export
