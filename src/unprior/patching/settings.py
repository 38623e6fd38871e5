"""The options of `unprior patch`. Imports nothing heavy, so that `--help` is quick."""

from unprior.engine.settings import Patching
from unprior.options import Encoding


class PairOptions(Patching):
    """The grid's options, and how the table of pairs is read."""

    as_written: bool = False
    """Never put a space before an answer. By default, a word that follows a word gets one."""
    chat_formatted: bool = False
    """The prompts already hold a chat template, and so need no BOS token."""
    encoding: Encoding = None
