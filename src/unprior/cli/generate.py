"""`unprior generate`: varied samples for a prompt, a file of prompts or a conversation."""

import re
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter, validators

from unprior.cli.common import ModelOptions, Ray, note
from unprior.engine.settings import Generation
from unprior.errors import UsageError
from unprior.runs.files import decode
from unprior.runs.prompts import read_prompts
from unprior.runs.settings import Scaling
from unprior.sampling.settings import MIN_P, Preset, Sampling
from unprior.stroop.settings import GLOSSARY_STRENGTH

if TYPE_CHECKING:
    from unprior.engine.generation import Guide
    from unprior.engine.model import Model
    from unprior.stroop.glossary.entries import Glossary

ESCAPES = {"n": "\n", "t": "\t", "\\": "\\"}


def generate(
    prompt: str | None = None,
    /,
    *,
    prompts: Path | None = None,
    out: Path | None = None,
    encoding: str | None = None,
    glossary: Annotated[Path | None, Parameter(group="Glossary")] = None,
    glossary_strength: Annotated[
        float, Parameter(group="Glossary", validator=validators.Number(gte=0, lte=100))
    ] = GLOSSARY_STRENGTH,
    json: Annotated[bool, Parameter(negative=())] = False,
    model: ModelOptions = ModelOptions(),
    options: Annotated[Generation, Parameter(name="*", group="Length and format")] = Generation(),
    preset: Annotated[Preset, Parameter(group="Sampling")] = "medium",
    sampling: Annotated[
        Sampling, Parameter(name="*", group="Sampling", show_default=False)
    ] = Sampling(),
    scaling: Ray = Scaling(),
) -> None:
    """Sample varied text with XTC.

    Parameters
    ----------
    prompt
        Without one, reads standard input, or holds a conversation at a terminal.
    prompts
        A text file with one prompt a line, or a table with a `prompt` column.
    out
        A run folder that keeps the samples too; repeat the command to resume.
    encoding
        The files' encoding, if it is not UTF-8, UTF-16 or Windows-1252.
    glossary
        Hold the model to this file's definitions of the terms that a prompt uses.
    glossary_strength
        How hard to push against the terms' usual meanings; 0 only adds the definitions.
    json
        Print one JSON document, with the settings and the seed.
    preset
        XTC probability 0, 0.25, 0.5 or 1 at threshold 0.1; hot is 0.75 at 0.05 with temperature
        1.3. Each stands behind min-p 0.02. The options below override it.
    """
    sampling = Sampling.preset(preset, **{"min_p": MIN_P} | sampling.model_dump(exclude_unset=True))
    if "dry_sequence_breakers" in sampling.model_fields_set:
        breakers = tuple(map(_unescape, sampling.dry_sequence_breakers))
        sampling = sampling.model_copy(update={"dry_sequence_breakers": breakers})
    options = options.model_copy(update={"stop": tuple(map(_unescape, options.stop))})
    if (out or scaling.ray) and prompts is None:
        raise UsageError("--out and --ray are for a file of prompts: add --prompts FILE")
    texts = _prompts(prompt, prompts, encoding)
    if texts is None and (json or options.n > 1 or not options.chat):
        raise UsageError("a conversation takes no --json, -n or --no-chat: give a prompt")
    if glossary is None and glossary_strength != GLOSSARY_STRENGTH:
        raise UsageError("--glossary-strength needs a glossary: add --glossary FILE")
    terms = _glossary(glossary, encoding) if glossary else None
    guide = partial(_guide, terms, glossary_strength) if terms else None
    if texts and (out or scaling.ray):
        from unprior.cli.samples_in_batches import print_batches

        guidance = terms and [terms.entries, glossary_strength]
        with model.loader(scaling) as load:
            print_batches(load, texts, out, sampling, options, guide, guidance, json)
        return
    loaded = model.load()

    from unprior.cli import samples

    guided = guide(loaded) if guide else None
    if texts is None:
        samples.converse(loaded, sampling, options, guide=guided)
    else:
        samples.print_samples(loaded, texts, sampling, options.seeded(), guided, json)


def _guide(terms: "Glossary", strength: float, model: "Model") -> "Guide":
    from unprior.stroop.remedy import glossary_guide

    return glossary_guide(model, terms, strength=strength)


def _glossary(path: Path, encoding: str | None) -> "Glossary":
    from unprior.stroop.glossary.reading import read_glossary

    glossary = read_glossary(path, encoding)
    for skipped in glossary.skipped:
        note(f"Skipped {skipped}")
    return glossary


def _prompts(prompt: str | None, file: Path | None, encoding: str | None) -> list[str] | None:
    """None stands for a conversation."""
    if file is not None:
        if prompt is not None:
            raise UsageError("give either a prompt or --prompts FILE, not both")
        return read_prompts(file, encoding)
    if prompt is None and sys.stdin.isatty():
        return None
    if prompt in (None, "-"):
        # The final line break is the shell's, and would make a base model start a new line.
        prompt = decode(sys.stdin.buffer.read(), Path("standard input"), encoding).removesuffix(
            "\n"
        )
    if not prompt or prompt.isspace():
        raise UsageError("the prompt is empty: give text, pipe it in, or use --prompts FILE")
    return [prompt]


def _unescape(stop: str) -> str:
    return re.sub(r"\\([nt\\])", lambda escape: ESCAPES[escape[1]], stop)
