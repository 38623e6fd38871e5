"""lm-eval's copy of the official checker, made repeatable and kept off the network."""

import logging
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unprior.errors import UsageError
from unprior.extras import require

_PACKAGE = "lm_eval.tasks.ifeval"


@dataclass(frozen=True)
class IfevalPrompt:
    """A prompt, and the instructions in it that can be checked."""

    key: str
    text: str
    instructions: list[str]
    arguments: list[dict[str, Any]]
    """For each instruction, the arguments that are set."""


def load_checker() -> Any:
    """Import lm-eval's checker. It would download missing NLTK data, so that is checked first."""
    nltk = require("nltk", "diversity")
    try:
        nltk.data.find("tokenizers/punkt_tab")
        parts = nltk.tokenize.PunktTokenizer("english")._params
        whole = parts.abbrev_types and parts.collocations and parts.sent_starters
        whole = whole and parts.ortho_context
    except (LookupError, OSError, ValueError):
        whole = False
    if not whole:
        raise UsageError(
            "IFEval needs NLTK's punkt_tab data, which is missing or damaged: run "
            f"`{sys.executable} -m nltk.downloader -d {Path(sys.prefix) / 'nltk_data'} punkt_tab`, "
            "or `make setup` in unprior's folder"
        )
    return require(f"{_PACKAGE}.utils", "diversity")


class Checker:
    """Checks a response against its prompt's instructions."""

    def __init__(self) -> None:
        self._official = load_checker()

    def check(self, prompt: IfevalPrompt, response: str) -> dict[str, list[bool]]:
        """For each of the prompt's instructions, whether it was followed, `strict` and `loose`."""
        examples = [
            self._official.InputExample(prompt.key, [name], prompt.text, [arguments])
            for name, arguments in zip(prompt.instructions, prompt.arguments, strict=True)
        ]
        official = self._official
        strict = [
            _follows(official.test_instruction_following_strict, each, response)
            for each in examples
        ]
        # The loose test tries the response as it stands first.
        loose = [
            followed or _follows(official.test_instruction_following_loose, example, response)
            for followed, example in zip(strict, examples, strict=True)
        ]
        return {"strict": strict, "loose": loose}

    def fault(self, prompt: IfevalPrompt) -> str | None:
        """What keeps a prompt from being checked. The checker would draw a missing argument."""
        known = self._official.instructions_registry.INSTRUCTION_DICT
        for name, arguments in zip(prompt.instructions, prompt.arguments, strict=True):
            if name not in known:
                return f"{name!r} is not an IFEval instruction"
            needed = known[name](name).get_instruction_args_keys()
            if set(arguments) != set(needed):
                return f"{name} takes {', '.join(needed) or 'nothing'} in kwargs, none empty or 0"
        try:
            self.check(prompt, "1 2.")  # has no language, which would be slow to guess
        except Exception as error:  # the checker uses arguments as numbers and patterns, unchecked
            return f"the checker cannot use its kwargs ({error})"
        return None


def _follows(test: Any, example: Any, response: str) -> bool:
    try:
        with _repeatable(example.prompt.strip()):
            return test(example, response).follow_all_instructions
    except RecursionError:  # a model that loops on "[" has not written JSON
        return False


@contextmanager
def _repeatable(seed: str) -> Iterator[None]:
    """Seed the checker, and silence its log of responses that have no language.

    It guesses languages at random, and swaps a letter such as # for a random one.
    """
    from langdetect import DetectorFactory

    logger = logging.getLogger(f"{_PACKAGE}.instructions")
    state, language_seed, disabled = random.getstate(), DetectorFactory.seed, logger.disabled
    random.seed(seed)
    DetectorFactory.seed, logger.disabled = 0, True
    try:
        yield
    finally:
        random.setstate(state)
        DetectorFactory.seed, logger.disabled = language_seed, disabled
