"""The model and the inputs that the benchmarks share."""

import csv
from pathlib import Path

from transformers import AutoModelForCausalLM
from transformers.utils import logging

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
STROOP_DATA = Path(__file__).resolve().parents[2] / "shared" / "data" / "stroop"
QUESTIONS = STROOP_DATA.parent / "questions" / "creak" / "train.json"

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

logging.disable_progress_bar()


def plain_model(model):
    """The same weights in plain transformers."""
    plain = AutoModelForCausalLM.from_pretrained(model.name, dtype=model.dtype)
    return plain.to(model.device).requires_grad_(False)


def stroop_pairs(items: int | None, folder: Path = STROOP_DATA) -> list[tuple[str, str]]:
    """56 pairs an item: 4 styles, the word and its 6 neutrals, the target and the distractor."""
    rows, styles = (
        list(csv.DictReader((folder / name).read_text().splitlines(keepends=True)))
        for name in ("items.csv", "styles.csv")
    )
    return [
        (style["template"].format(**row | {"word": word}), " " + row[answer])
        for row in (rows[:: len(rows) // items][:items] if items else rows)
        for style in styles
        for word in (row["word"], *row["neutrals"].split("|"))
        for answer in ("target", "distractor")
    ]
