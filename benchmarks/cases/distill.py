"""SCOTT's stages, on the bundled questions."""

from dataclasses import replace

from benchmarks.bench import UNPRIOR, USUAL, command
from benchmarks.case import Contest, Peer, case, same_outputs
from benchmarks.clients import run_clients
from benchmarks.limit import Work
from benchmarks.memory import peak_of
from benchmarks.peers.plain import UNFILTERED, generated, guided, plain_peer
from benchmarks.peers.trainer import plain_rows, plain_training
from benchmarks.servers import our_server
from benchmarks.timing import Lap, clocked
from benchmarks.workloads import write_table
from unprior.distill.evaluate import evaluate
from unprior.distill.rationalize import rationalize
from unprior.distill.reading import read_questions
from unprior.distill.settings import Evaluating, Teaching, Training
from unprior.distill.student import load_student
from unprior.distill.teacher.drafts import DraftPlan
from unprior.distill.teacher.prompts import FewShotPrompt
from unprior.distill.template import PromptTemplate
from unprior.distill.training.dataset import Example
from unprior.distill.training.finetuning import TrainableModel
from unprior.distill.training.job import encode_examples

STUDENT, TAUGHT = "flan-t5-small", 32


def questions(count, start=0):
    """Past the bundled 80, they come again in other words."""
    bundled = read_questions("example")
    again = [replace(each, question=f"Some say this. {each.question}") for each in bundled]
    return [replace(each, id="") for each in bundled + again][start : start + count]


def table_of(bench, given):
    rows = [(each.question, each.answer, each.rationale) for each in given]
    return write_table(bench.folder() / "questions.csv", ["question", "answer", "rationale"], rows)


@case("rationalize", 26, count=16, model="360M")
@case("rationalize-x10", 26, count=160)
def teaching(bench, count, model=USUAL):
    loaded, given = bench.model(model), questions(bench.size(count, 1))
    options, encode = (
        Teaching(recipe="paper", max_tokens=bench.size(128, 2)),
        loaded.tokenizer.encode,
    )
    pairs = [
        [FewShotPrompt().writing(question, answer).text for answer in (side.answer, side.against)]
        for question in given
        for side in DraftPlan.of(given, options).drafts(question)
    ]

    def ours():
        rows = rationalize(loaded, given, bench.folder(), options).rows
        texts[:] = [row[kind] for row in rows for kind in ("rationale", "counterfactual_rationale")]
        return texts

    def plain():
        """A pair at a time, and told where to stop."""
        lengths = (min(len(encode(" " + text)), options.max_tokens) for text in texts)
        done = (
            guided(bench, model, [pair], length, min_new_tokens=0)[0]
            for pair, length in zip(pairs[:2], lengths, strict=False)
        )
        return [" ".join(loaded.tokenizer.decode(tokens).split()) for tokens in done]

    def work(_):
        both = zip(pairs, texts, strict=True)
        return bench.shape(model).decoding(
            (encode(p), encode(" " + t)) for two, t in both for p in two
        )

    texts = []
    about = f"{bench.label(model)}, two rationales for each of {len(given)} questions"
    return Contest(about, clocked(ours), [plain_peer(plain, len(pairs), 2, same_outputs)], work)


@case("rationalize-cli", 11, warm=False)
def teaching_cli(bench):
    count, tokens = bench.size((16, 128), (1, 2))
    words = ["distill", "rationalize", "example", "--limit", count, "--max-tokens", tokens]
    words += ["--recipe", "paper"]
    return Contest(f"{count} questions", bench.study_command(*words, *bench.flags()))


@case("train", 28)
def training(bench):
    """Each question's own rationale, and another's as its counterfactual: only lengths matter."""
    given = questions(bench.size(80, 2))
    examples = [
        Example(
            **vars(each),
            factual=(each.rationale,),
            counterfactual_answer=each.wrong_answer(0),
            counterfactual=(given[number - 1].rationale,),
        )
        for number, each in enumerate(given)
    ]

    def trainable(whose):
        return bench.kept(whose, lambda: TrainableModel(bench.path(STUDENT), bench.setup.device))

    ours, options = trainable("ours"), Training(recipe="paper", precision="bfloat16")
    items = encode_examples(PromptTemplate(ours.model, 512), examples)
    rows = plain_rows(items, ours.network.config.decoder_start_token_id)
    plain = clocked(lambda: plain_training(trainable("theirs"), rows, bench.folder(), "bfloat16"))

    def work(_):
        """A backward pass costs two forward ones. bfloat16 may pass float32's limit."""
        pairs = ((row["input_ids"], [*row["decoder_input_ids"][1:], 0]) for row in rows)
        forward = bench.shape(STUDENT).scoring(pairs)
        return Work(3 * forward.flops, forward.bytes)

    return Contest(
        f"{bench.label(STUDENT)}, {len(rows)} rows, 32 a step, bfloat16 arithmetic",
        clocked(lambda: ours.fit(items, options, bench.folder())),
        [Peer("Seq2SeqTrainer", plain, "plain")],
        work,
    )


def training_words(bench):
    file = table_of(bench, questions(4 if bench.setup.smoke else TAUGHT))
    options = ["--recipe", "0.1", "--epochs", 1, "--validation", 0]
    return ["distill", "train", file, *options, *bench.flags(STUDENT)]


@case("train-cli", 14, warm=False)
def training_cli(bench):
    return Contest(f"An epoch of {TAUGHT} questions", bench.study_command(*training_words(bench)))


def student(bench):
    words = [*UNPRIOR, *training_words(bench)]
    return bench.fixture("student", lambda out: command(*words, "--out", out)())


@case("evaluate", 20, warm=False)
@case("evaluate-cli", 20, warm=False, cli=True)
def evaluating(bench, cli=False):
    given, folder = questions(bench.size(16, 4), start=TAUGHT), student(bench)
    options, device = (
        Evaluating(simulator=bench.path(STUDENT), simulator_epochs=1, baselines=False),
        bench.setup.device,
    )
    words = [
        "distill",
        "evaluate",
        folder,
        "--questions",
        table_of(bench, given),
        "--device",
        device,
    ]
    words += ["--simulator", options.simulator, "--simulator-epochs", 1, "--no-baselines"]
    library = clocked(lambda: evaluate([folder], given, bench.folder(), options, device=device))
    about = f"{len(given)} questions, with the simulator's training"
    return Contest(about, bench.study_command(*words) if cli else library)


@case("ask", 26)
def asking(bench):
    given, folder = questions(bench.size(32, 1), start=TAUGHT), student(bench)
    loaded = bench.kept(
        "student", lambda: load_student(folder, device=bench.setup.device, pack=True)
    )
    tokenizer, name = loaded.model.tokenizer, loaded.model.name
    sources = [loaded.template.prefix(each, []).source for each in given]
    prompts = tokenizer.batch_decode(sources, skip_special_tokens=True)

    def plain():
        """Its greedy reply alone, without the probability of each choice."""
        greedy = UNFILTERED | {"do_sample": False, "min_new_tokens": 0}
        generated(bench, name, prompts, loaded.config.reply_tokens, **greedy)

    def work(replies):
        written = (loaded.template.tokens(reply.rationale) for reply in replies)
        return bench.shape(STUDENT).decoding(zip(sources, written, strict=True))

    about = f"A student answers {len(given)} questions"
    return Contest(about, clocked(loaded.ask, given), [plain_peer(plain)], work)


@case("ask-server", 20)
def asking_server(bench):
    given = questions(bench.size(32, 1), start=TAUGHT)
    bodies = [{"messages": [{"role": "user", "content": each.question}]} for each in given]

    def ours():
        server = our_server(bench, model=str(student(bench)))
        answers = run_clients(server.port, bodies, len(bodies), "chat/completions")
        return Lap(answers.seconds, peak=peak_of(server.process.pid))

    return Contest(f"{len(given)} clients ask a student at once", ours)


@case("ask-cli", 10, warm=False)
def asking_cli(bench):
    words = ["distill", "ask", student(bench), "Owls can fly.", "--device", bench.setup.device]
    return Contest("One question", command(*UNPRIOR, *words))
