"""Reads a table of prompt pairs."""

import re
from typing import NamedTuple

from unprior.patching.settings import PairOptions
from unprior.runs.tables import TableSource, read_table

PROMPTS, ANSWERS = ("clean", "corrupted"), ("target", "distractor")
NEEDS_NO_SPACE = re.compile(
    r"""([\s(\[{<“\u2018«/_#@=-]|\s["'`*]+)\Z"""
)  # a word may follow at once
STARTS_A_WORD = re.compile(r"[A-Za-z\u00c0-\u052f]")  # in Latin, Greek or Cyrillic letters


class PairTable(NamedTuple):
    """Each row's clean prompt, corrupted prompt, target and distractor."""

    texts: list[list[str]]
    places: list[str]
    spaced: bool
    """Whether answers were given a space, which a spreadsheet makes awkward to type."""


def read_pairs(source: TableSource, options: PairOptions) -> PairTable:
    columns = [*PROMPTS, *ANSWERS]
    required = columns if options.metric == "margin" else PROMPTS
    optional = columns[len(required) :]
    rows = read_table(source, required, optional, options.encoding, name="pairs")
    written = [[row.exact(column) for column in columns] for row in rows]
    texts = written
    if not options.as_written:
        texts = [[*row[:2], *(_after(row[0], answer) for answer in row[2:])] for row in written]
    return PairTable(texts, [row.place for row in rows], texts != written)


def _after(prompt: str, answer: str) -> str:
    is_new_word = STARTS_A_WORD.match(answer) and not NEEDS_NO_SPACE.search(prompt)
    return f" {answer}" if is_new_word else answer
