"""`unprior generate`: varied samples for a prompt, a file of prompts or a conversation."""

import datetime
import shlex
import sys
from collections.abc import Callable, Generator, Sequence
from contextlib import nullcontext
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter
from pydantic import TypeAdapter, ValidationError

from unprior.cli.common import Bar, EncodingFlag, ModelOptions, Ray, note
from unprior.cli.sampling import PRESET, Changes, SamplingChanges, preset_of, unescaped
from unprior.client.requests import ChatPrompt
from unprior.distributed.settings import Scaling
from unprior.engine.settings import Generation
from unprior.errors import UsageError
from unprior.inputs.files import decode, read_text
from unprior.options import merge_options
from unprior.runs.prompts import is_prompt_table, read_prompts
from unprior.runs.tables import read_list, without_fence
from unprior.sampling.settings import DEFAULT_PRESET, MIN_P, XTC_PRESET, Sampling
from unprior.stroop.settings import GlossaryOptions

if TYPE_CHECKING:
    from unprior.cli.generate.job import GenerateJob
    from unprior.cli.generate.printing import PromptSamples
    from unprior.stroop.glossary.entries import Glossary

STDIN = Path("standard input")
# More distinct samples would not fit in one batch, so a seed might not repeat them. Nor can a run
# folder save them in parts.
MOST_DISTINCT_BY_DEFAULT = 64
# The options that are left out serve programs, in Python or through the server.
_FLAGS = r"^(?!tools|chat_template_kwargs|continue_final_message|json_schema|distinct_from)"
GenerationFlags = Annotated[
    Generation, Parameter(name="*", group="Length and format", parse=_FLAGS)
]


def generate(
    prompt: str | None = None,
    /,
    *,
    prompts: Annotated[Path | None, Parameter(allow_leading_hyphen=True)] = None,
    out: Path | None = None,
    encoding: EncodingFlag = None,
    ban_file: Annotated[Path | None, Parameter(group="Length and format")] = None,
    json_schema: Annotated[Path | None, Parameter(group="Length and format")] = None,
    max_samples: Annotated[int | None, Parameter(group="Length and format")] = None,
    glossary: Annotated[Path | None, Parameter(group="Glossary")] = None,
    guiding: Annotated[GlossaryOptions, Parameter(name="*", group="Glossary")] = GlossaryOptions(),
    json: Annotated[bool, Parameter(negative=())] = False,
    model: ModelOptions = ModelOptions(),
    pack: Annotated[bool, Parameter(negative=(), group="Model")] = False,
    options: GenerationFlags = Generation(),
    preset: Annotated[str | None, PRESET] = None,
    changes: Changes = SamplingChanges(),
    scaling: Ray = Scaling(),
) -> None:
    """Generate varied text.

    The default preset is `distinct,min_p=0.02`: up to 64 samples of a prompt avoid each other, and
    very unlikely words are ruled out. With --explain or an XTC option it is `medium,min_p=0.02`,
    where XTC (Exclude Top Choices) now and then rules out the likeliest words. For plain sampling,
    give `--preset off`.

    Parameters
    ----------
    prompt
        Without one, reads standard input (a table of prompts, or else one prompt), or holds a
        conversation at a terminal.
    prompts
        A text file with one prompt a line, or a table of prompts or conversations. `-` is
        standard input.
    out
        A run folder that keeps the samples too; repeat the command to resume.
    ban_file
        A text file with more bans, one a line.
    json_schema
        A file with a JSON schema, which every finished answer follows. With --distinct and --out,
        you get a data set: n valid rows with no near-duplicates, as JSON Lines and CSV.
    max_samples
        The most samples that a data set may take for each prompt. By default, 3 times n.
    glossary
        Hold the model to this file's definitions of the terms that a prompt uses.
    json
        Print one JSON document, with the settings and the seed.
    pack
        On a CPU, pack the weights first: a later start, and no pause in the reply.
    """
    from unprior.cli.generate.job import GenerateJob
    from unprior.diversity.generating import resumed_preset, seeded

    is_dataset = bool(options.distinct and json_schema and out)
    if max_samples is not None and not is_dataset:
        raise UsageError("--max-samples is for a data set: add --distinct, --json-schema and --out")
    chosen = preset_of(resumed_preset(preset, out) or _default_preset(options, changes), changes)
    sampling = chosen.sampling
    if chosen.distinct and "distinct" not in options.model_fields_set:
        options = merge_options(Generation, options, {"distinct": options.n > 1})
    options = _constrained(options, ban_file, json_schema, encoding)
    texts = _prompts(prompt, prompts, encoding)
    if texts is None and (json or options.n > 1 or not options.chat or out or scaling.ray):
        raise UsageError(
            "a conversation takes no --json, -n, --no-chat, --out or --ray: give a prompt"
        )
    if glossary is None and guiding != GlossaryOptions():
        raise UsageError("--glossary-strength needs a glossary: add --glossary FILE")
    terms = _glossary(glossary, encoding) if glossary else None
    if texts is None and not {"seed", "date"} & options.model_fields_set:
        options = options.model_copy(update={"date": datetime.date.today()})
    options = seeded(options.model_copy(update={"stop": unescaped(options.stop)}), out)
    with model.loader(scaling, pack=pack or texts is None) as load:
        job = GenerateJob(cache(load), sampling, options, terms, guiding.glossary_strength)
        if texts is None:
            job.converse()
        elif out and is_dataset:
            _print(job, texts, out, partial(job.dataset, texts, out, max_samples), json)
        else:
            batched = partial(job.in_batches, texts, out) if out or scaling.ray else None
            _print(job, texts, out, batched, json)


def _default_preset(options: Generation, changes: Sampling) -> str:
    of_xtc = (name.startswith(("xtc_", "protected_words")) for name in changes.model_fields_set)
    if options.explain or any(of_xtc):
        return XTC_PRESET
    return DEFAULT_PRESET if options.n <= MOST_DISTINCT_BY_DEFAULT else f"min_p={MIN_P}"


def _print(
    job: "GenerateJob",
    prompts: Sequence[ChatPrompt],
    out: Path | None,
    batched: "Callable[[Bar], Generator[PromptSamples]] | None",
    as_json: bool,
) -> None:
    """`batched` makes the samples, where one running batch will not do."""
    from unprior.cli.generate.printing import print_results
    from unprior.runs.folder import REPORT
    from unprior.runs.storage import resumable

    if len(prompts) == job.options.n == 1 and not (as_json or batched):
        job.reply(prompts[0])
    else:
        make = batched or partial(job.all_at_once, prompts)
        with resumable(out) if out else nullcontext():
            print_results(
                make, len(prompts), lambda: job.load().name, job.sampling, job.options, as_json
            )
    if not as_json:
        note(f"Repeat with --seed {job.options.seed}")
    if out:
        note(f"Report: {out / REPORT}")


def _constrained(
    options: Generation, ban_file: Path | None, schema_file: Path | None, encoding: str | None
) -> Generation:
    """Return the options with what these files hold."""
    read: dict[str, object] = {}
    if ban_file:
        read["ban"] = (*options.ban, *read_list(ban_file, encoding))
    if schema_file:
        text = without_fence(read_text(schema_file, encoding))
        try:
            read["json_schema"] = TypeAdapter(dict[str, Any]).validate_json(text)
        except ValidationError as error:
            problem = error.errors()[0]["msg"]
            raise UsageError(f"{schema_file} is not a JSON schema: {problem}") from None
    return merge_options(Generation, options, read)


def _glossary(path: Path, encoding: str | None) -> "Glossary":
    from unprior.stroop.glossary.reading import read_glossary

    glossary = read_glossary(path, encoding)
    if glossary.skipped:
        listing = shlex.join(["unprior", "audit", str(path), "--list"])
        note(f"Glossary entries skipped: {len(glossary.skipped):,}. To see why: {listing}")
    return glossary


def _prompts(
    prompt: str | None, file: Path | None, encoding: str | None
) -> Sequence[ChatPrompt] | None:
    """Return the prompts that the command was given, or None for a conversation at the terminal."""
    if file is not None:
        if prompt is not None:
            raise UsageError("give either a prompt or --prompts FILE, not both")
        if file != Path("-"):
            return read_prompts(file, encoding, conversations=True)
    elif prompt is None and sys.stdin.isatty():
        return None
    if prompt in (None, "-"):
        data = sys.stdin.buffer.read()
        if file or (prompt is None and is_prompt_table(data, STDIN, encoding)):
            return read_prompts(STDIN, encoding, data=data, conversations=True)
        # The final line break is the shell's, and would make a base model start a new line.
        prompt = decode(data, STDIN, encoding).removesuffix("\n")
    if not prompt or prompt.isspace():
        raise UsageError("the prompt is empty: give text, pipe it in, or use --prompts FILE")
    return [prompt]
