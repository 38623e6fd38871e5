"""The audit of a document: its questions beside transformers, and the whole of it."""

from benchmarks.bench import UNPRIOR, USUAL, command
from benchmarks.case import Contest, case, same_outputs
from benchmarks.peers.plain import generated, plain_peer
from benchmarks.timing import clocked
from benchmarks.workloads import ROOT, SHARED_DATA, definitions
from unprior.client.sampling import as_given
from unprior.runs.folder import RunFolder
from unprior.stroop.audit.asking import Asker, prompt_for
from unprior.stroop.audit.definitions import DefinedTerms
from unprior.stroop.audit.documents import read_document
from unprior.stroop.audit.facts import facts_of
from unprior.stroop.audit.study import audit
from unprior.stroop.audit.wordings import fact_questions
from unprior.stroop.settings import AuditOptions

AGREEMENT = ROOT / "examples" / "supply-agreement.md"
PEER_QUESTIONS = 6


@case("questions", 40)
def questions(bench):
    """The example's questions, each after the whole document. The peer asks an even spread."""
    model, document = bench.model(USUAL, "float32"), read_document(AGREEMENT)
    terms, options = DefinedTerms(document.entries), AuditOptions(max_tokens=bench.size(32, 2))
    context = document.text[: bench.size(None, 200)]
    facts = [(entry, fact) for entry in document.entries for fact in facts_of(entry, terms)]
    asked = [each.text for entry, fact in facts for each in fact_questions(entry, fact)]
    prompts = [prompt_for(text, context) for text in asked[: bench.size(None, 2)]]
    part = prompts[:: max(1, len(prompts) // PEER_QUESTIONS)]

    def ours():
        with RunFolder(None, "benchmark", {}, prompts) as run:
            replies = Asker(run, model, options, lambda _: None).replies("document", "", prompts)
        return [replies[prompts.index(prompt)].text.strip() for prompt in part]

    def one(prompt):
        lengths = {"min_new_tokens": 0, "do_sample": False}
        [tokens] = generated(bench, USUAL, [as_given(model, prompt)], options.max_tokens, **lengths)
        return model.tokenizer.decode(tokens, skip_special_tokens=True).strip()

    peer = plain_peer(lambda: [*map(one, part)], len(prompts), len(part), same_outputs)
    return Contest(f"{len(prompts)} questions on one document", clocked(ours), [peer])


@case("own-work", 10, count=20)
@case("own-work-x10", 30, count=200)
def own_work(bench, count):
    """On a tiny model the audit's own work counts for most, and would show if it grew too fast."""
    model, terms = bench.model("tiny", "float32"), definitions(bench.size(count, 1))
    about = f"{bench.label('tiny')}, {len(terms)} terms"
    return Contest(about, clocked(audit, model, terms, max_tokens=2), patience=8)


@case("list-cli", 8, warm=False)
def listing(bench):
    contracts = [AGREEMENT, *(SHARED_DATA / "contracts").glob("*.txt")]
    file = max(contracts, key=lambda each: each.stat().st_size)
    about = f"`audit --list`, a contract of {file.stat().st_size / 1e3:,.0f} kB"
    return Contest(about, command(*UNPRIOR, "audit", file, "--list"))


@case("cli", 60, warm=False)
def cli(bench):
    brief = bench.size([], ["--only-term", "Week", "--max-tokens", "2"])
    words = ["audit", AGREEMENT, *brief, *bench.flags()]
    return Contest("`audit`, 11 terms", bench.study_command(*words))
