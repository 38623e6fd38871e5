"""A student's model card. Its prompt is decoded from the template's tokens, so the two agree."""

import re
from pathlib import Path

import yaml

from unprior.distill.questions import Question
from unprior.distill.student import Student

CARD = """\
---
{metadata}---

# A student distilled with unprior

{about}
Its accuracy is in the `report.html` of the run that evaluated it.

## Prompt format

Put your text in place of the words in capitals, on one line. Write a question on a passage as
`Passage: ... Question: ...`. The model reads:

{prompt}

It writes:

{reply}
{labels}
## Use

In this folder, unprior gives the answer with its probability:

```sh
unprior distill ask . "QUESTION"{choices}
unprior serve -m .
```

With transformers alone, the answer is the text that the model writes, which may be no choice:

{program}
{redrafts}"""
EXPLAINS = "This model writes a rationale for a question, and then the answer that follows from it."
LABELS = "\nIt was trained to give one of these answers:\n\n{}\n"
REDRAFTS = """
unprior also asks the model for its answer with no rationale, and rewrites or drops a rationale that
leads to another. So a rationale may have been chosen to fit the answer. The reported accuracy
includes that step, and this program lacks it.
"""
PROGRAM = """\
from transformers import {loader}, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained(".")
model = {loader}.from_pretrained(".")
inputs = tokenizer({prompt!r}, return_tensors="pt")
print(tokenizer.decode(model.generate(**inputs)[0], skip_special_tokens=True))"""


def model_card(student: Student) -> str:
    """Return the text of the folder's `README.md`. It quotes no training question."""
    model, template, labels = student.model, student.template, student.config.choices
    offered = () if labels or student.config.free_form else ("FIRST", "SECOND")
    question = Question("QUESTION", labels or offered)
    prefix = template.prefix(question, template.tokens("RATIONALE") * template.explains)
    prompt, reply = (
        model.tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        for tokens in (prefix.source, [*prefix.lead, *template.tokens("ANSWER")])
    )
    metadata = {"library_name": "transformers", "tags": ["unprior", "distillation"]}
    if model.name and not Path(model.name).exists():  # a folder's path means nothing to others
        metadata["base_model"] = model.name
    loader = "AutoModelForSeq2SeqLM" if model.is_encoder_decoder else "AutoModelForCausalLM"
    return CARD.format(
        metadata=yaml.safe_dump(metadata),
        prompt=_fenced(prompt, "text"),
        reply=_fenced(reply.strip(), "text"),
        labels=LABELS.format(_fenced("\n".join(labels), "text")) if labels else "",
        redrafts=REDRAFTS * bool(student.config.redrafts),
        choices=" --choices FIRST SECOND" if offered else "",
        about=EXPLAINS if template.explains else "This model learned from labels alone.",
        program=_fenced(PROGRAM.format(loader=loader, prompt=prompt), "python"),
    )


def _fenced(text: str, language: str) -> str:
    """Put text in a code block, with a fence that no backticks in a label can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"
