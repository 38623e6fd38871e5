"""The inputs that the cases share."""

import csv
import random
from pathlib import Path

from unprior import Sampling
from unprior.stroop.prompts import answers
from unprior.stroop.settings import StimulusOptions
from unprior.stroop.stimuli import BUNDLED, load_stimuli
from unprior.stroop.trials import plan_trials

ROOT = Path(__file__).resolve().parents[1]
SHARED_DATA = ROOT.parent / "shared" / "data"
STROOP_DATA = SHARED_DATA / "stroop"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SAMPLING = Sampling.preset("medium", min_p=0.02)
TOKENS_A_WORD = 1.13

# About 48 tokens each, with no opening in common.
PROMPTS = [
    "The ferry had been due at six, and by midnight the harbour master had stopped pretending "
    "that the fog would lift. He put on his coat, took the brass lamp from its hook, and walked "
    "out along the wall, where he found",
    "My grandmother kept bees for forty years and never once wore gloves. When I asked her why, on "
    "the last summer that I spent at the farm, she set down the smoker, looked at me for a long "
    "moment, and said",
    "Nobody in the observatory wanted to be the first to mention the signal. It had come in at "
    "three in the morning, lasted eleven seconds, and repeated exactly one day later. The youngest "
    "of the students finally opened her notebook and",
    "In the city under the glacier, every door is painted red and every clock runs a little slow. "
    "Visitors are given a candle, a map that is mostly wrong, and one piece of advice that they "
    "are asked not to forget:",
]

# For patching: 29 tokens, of which the fifth already differs.
TEMPLATE = (
    'In this report "{0}" always means "forest".\n'
    'Going by the report, a word that is related to "{0}" would then be'
)
WORDS, ANSWERS = ("class", "doctor"), (" forest", " hospital")

# One token each for GPT-2.
NAMES = [
    *("Mary", "John", "Tom", "James", "Anna", "Paul", "Laura", "David"),
    *("Sarah", "Mark", "Emma", "Peter", "Kate", "Adam", "Lucy", "Sam"),
]
PLACES = ["store", "park", "school", "office", "station", "garden", "hospital", "restaurant"]
THINGS = ["drink", "book", "ring", "ball", "bag", "key", "ticket", "letter"]
GIVING = "When {} and {} went to the {}, {} gave a {} to"


def ioi_pairs(count: int, other_names: bool = False) -> list[tuple[str, str, str, str]]:
    """Indirect object identification: clean and corrupted prompts of 14 tokens, and the answers.

    In the corrupted prompt the other person gives or, with `other_names`, all three names are new.
    """
    chooser, pairs = random.Random(0), []
    for number in range(count):
        receiver, giver, *others = chooser.sample(NAMES, 5)
        names = (receiver, giver) if number % 2 else (giver, receiver)
        place, thing = chooser.choice(PLACES), chooser.choice(THINGS)
        *first, last = others if other_names else (*names, receiver)
        prompts = (
            GIVING.format(*names, place, giver, thing),
            GIVING.format(*first, place, last, thing),
        )
        pairs.append((*prompts, f" {receiver}", f" {giver}"))
    return pairs


def unrelated(count: int, tokens: int, seed: object = 0) -> list[str]:
    """Texts of shuffled sentences, with no first word in common, of about so many tokens."""
    shuffler, sentences = (
        random.Random(str(seed)),
        (BUNDLED / "filler.txt").read_text().splitlines(),
    )
    openers = shuffler.sample(sorted({word.lower() for word in " ".join(sentences).split()}), count)
    words = round(tokens / TOKENS_A_WORD)
    texts = (" ".join(shuffler.choices(sentences, k=words)).split()[: words - 1] for _ in openers)
    return [" ".join([opener, *text]) for opener, text in zip(openers, texts, strict=True)]


def stroop_pairs(per_family: int) -> list[tuple[str, str]]:
    """What `stroop measure --no-chat` scores: about 230 pairs for one item of each family."""
    trials = plan_trials(load_stimuli(StimulusOptions(per_family=per_family)), [0], []).values()
    pairs = ((p, a) for trial in trials for p in trial.prompts(None) for a in answers(trial.item))
    return list(dict.fromkeys(pairs))


def definitions(count: int) -> dict[str, str]:
    """Terms in their usual and in other senses. Past about 200, they come again with prefixes."""
    with (ROOT / "benchmarks" / "studies" / "audit_terms.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    random.Random(0).shuffle(rows)
    prefixes = ("", "old ", "new ", "left ", "right ")
    terms = {first + row["term"].lower(): row["definition"] for first in prefixes for row in rows}
    return dict(list(terms.items())[:count])


def write_table(file: Path, header: list[str], rows) -> Path:
    with file.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows([header, *rows])
    return file
