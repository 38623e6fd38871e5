# Calling one of these three modules calls its function of the same name.
from . import evaluate as evaluate
from . import rationalize as rationalize
from . import train as train
from .comparison import compare as compare
from .pipeline import run as run
from .questions import Question as Question
from .ratings import export_sheets as export_sheets
from .ratings import read_sheets as read_sheets
from .reading import read_questions as read_questions
from .student import Prediction as Prediction
from .student import Student as Student
from .student import load_student as load_student
