from . import audit as audit  # calling the package calls its study
from .analysis import analyze as analyze
from .behaviour import measure as measure
from .glossary.reading import read_glossary as read_glossary
from .mechanism.study import patch as patch
from .mechanism.study import trace as trace
from .stimuli import Item as Item
from .stimuli import Stimuli as Stimuli
from .stimuli import Style as Style
