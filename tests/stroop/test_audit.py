"""`unprior audit`: its questions, its grading, its verdicts and remedies, and the command."""

import json
import re

import docx
import numpy as np
import pandas as pd
import pytest
import tiny
from toy_server import serving

from unprior import UsageError
from unprior.cli.main import main
from unprior.client.requests import SampledText
from unprior.engine.tree.runner import TreeRunner
from unprior.stroop.audit.definitions import DefinedTerms
from unprior.stroop.audit.documents import read_document
from unprior.stroop.audit.excerpts import contexts_for
from unprior.stroop.audit.facts import facts_of
from unprior.stroop.audit.facts.rivals import rival_of
from unprior.stroop.audit.grading import grade
from unprior.stroop.audit.questions import MEANING, TermQuestion
from unprior.stroop.audit.study import audit
from unprior.stroop.audit.wordings import fact_questions
from unprior.stroop.audit.words import numbers_in
from unprior.stroop.glossary.entries import Entry

WEEK = {"Week": "a period of nine consecutive days"}


@pytest.fixture
def server():
    """A served model whose replies come from `server.says(context, question)`."""

    def respond(body):
        context, _, request = body["messages"][-1]["content"].rpartition("\n\n")
        text = server.says(context, re.sub(r"^Answer in a few words[^.]*\. ", "", request))
        return 200, {"choices": [{"message": {"content": text}, "finish_reason": "stop"}]}

    with serving() as server:
        server.respond = respond
        yield server


def asked_about(term, definition, usual=""):
    """The questions on the first fact, given the model's answer with no document."""
    entry = Entry(term, definition)
    facts = facts_of(entry, DefinedTerms([entry]))
    return fact_questions(entry, facts[0], rival_of(facts[0], definition, [usual])) if facts else []


def test_numbers_are_read_in_any_spelling():
    text = "twenty-five, 1,250.5, 66-2/3%, 8\xbd, $2 million, one hundred and ten, the ninth, B52"
    assert numbers_in(text) == [25, 1250.5, 66.67, 8.5, 2e6, 110, 9]
    text = "$5M, 5m, a million, the twenty-first, 0.125%"
    assert numbers_in(text) == [5e6, 5, 1e6, 21, 0.125]
    text = "-5, \u22122.5%, -$3, it is minus four, 6-7 days, Prime minus 1%, Exhibit A-2"
    assert numbers_in(text) == [-5, -2.5, -3, -4, 6, 7, 1, 2]


@pytest.mark.parametrize(
    ("term", "definition", "question", "answer"),
    [
        ("Week", "a period of nine (9) days", "How many days are in a Week?", "9 days"),
        ("Dozen", "fourteen items", "How many items are in a Dozen?", "14 items"),
        (
            "Minor",
            "a person under twenty-five.",
            "What is the age limit for a Minor?",
            "twenty-five years",
        ),
        (
            "Quorum",
            "more than a tenth (10%)",
            "What is the threshold percentage for the Quorum?",
            "10%",
        ),
        ("Cap", "$5,000 a year", "What is the amount for the Cap?", "$5,000"),
        ("End Date", "3 May 2031", "What is the date of the End Date?", "3 May 2031"),
        ("Dollars", "the money of Belize", 'Which country\'s currency are "Dollars"?', "Belize"),
        ("Buyer", "Elm Tools, Inc., a Utah corporation", "Who is the Buyer?", "Elm Tools"),
        ("Elm", "Elm Tools, a Utah corporation", "In which state is Elm incorporated?", "Utah"),
        ("Pet", "an animal other than a dog", 'What does "Pet" leave out?', "a dog"),
        (
            "Cover",
            "the ratio of (a) Cash to (b) Debt",
            "What is the numerator of the Cover?",
            "Cash",
        ),
        ("TO", "the Tari\ufb00 Office Board", "What does TO stand for?", "Tariff Office"),
        ("GAAP", "Japanese accounting rules", 'Which country does "GAAP" depend on?', "Japan"),
        ("Order", "a note issued by the Clerk", "By whom is an Order issued?", "Clerk"),
        (
            "Plan",
            "the plan set out in Annex 19 of it",
            "Which annex deals with the Plan?",
            "Annex 19",
        ),
        ("SEC", "the Site Energy Council", "What does SEC stand for?", "Site Energy Council"),
    ],
)
def test_a_rule_asks_about_a_fact_in_several_ways(term, definition, question, answer):
    first, *others = asked_about(term, definition)
    assert (first.text, first.answers[0]) == (question, answer)
    assert len({each.text for each in others}) >= 4


@pytest.mark.parametrize(
    ("term", "definition"),
    [
        ("Fee", "the sum in Section 4.2 days after one or more Lenders ask"),
        ("Ten-Day Notice", "a notice of ten days"),
        ("Net Debt", "debt, less cash, including deposits"),
        ("Law", "a rule, including any of the foregoing which binds"),
        ("Reserve", "the reserve (including all basic, marginal and other reserves) required"),
        ("Rate", "a rate (rounded up to the next 1/16 of 1%) that a bank quotes"),
        ("Window", "the time from today to but excluding the earlier of the events"),
        ("includes", "including or includes without limitation"),
    ],
)
def test_no_question_rests_on_a_reference_a_rounding_the_name_or_a_broken_list(term, definition):
    assert asked_about(term, definition) == []


@pytest.mark.parametrize(
    ("definition", "usual", "expected"),
    [
        ("banks with at least 20%", "More than 50%.", {"35%": "yes", "5%": "no"}),
        ("banks with at least 80%", "More than 50%.", {"65%": "no", "95%": "yes"}),
        ("banks with not more than 20%", "More than 50%.", {"35%": "no", "5%": "yes"}),
        ("banks with at least 20%", "It depends.", {"30%": "yes", "10%": "no"}),
    ],
)
def test_a_threshold_is_tried_between_itself_and_the_usual_one(definition, usual, expected):
    cases = (
        (re.match(r"Is (\d+%) ", each.text), each.answers[0])
        for each in asked_about("Quorum", definition, usual)
    )
    assert {case[1]: answer for case, answer in cases if case} == expected


@pytest.mark.parametrize(
    ("reply", "expected"),
    [("20%", "right"), ("50%, and then 20%", "wrong"), ("50% or 20%", "unclear")],
)
def test_a_choice_is_between_the_defined_value_and_the_model_s_usual_one(reply, expected):
    [choice] = [each for each in asked_about("Quorum", "at least 20%", "50%.") if each.rivals]
    assert choice.text == "Is the threshold for the Quorum 50% or 20%?"
    assert grade(choice, SampledText(reply, "stop")) == expected


@pytest.mark.parametrize(
    ("answer", "reply", "finish", "expected"),
    [
        ("nine days", "It has 9.", "stop", "right"),
        ("nine days", "It has 19 days.", "stop", "wrong"),
        ("nine days", "It has 7 days and", "length", "wrong"),
        ("nine days", "It is a period of", "length", "unclear"),
        ("nine days", "", "stop", "unclear"),
        ("nine days", "It is nine (9) months.", "stop", "wrong"),
        ("nine days", "It has 7 days, not 9.", "stop", "wrong"),
        ("nine days", "Not the usual seven days, but nine.", "stop", "right"),
        ("nine days", "It does not exceed 9 days.", "stop", "right"),
        ("Nine Days", "9", "stop", "right"),
        ("one day", "One Week is 7 days.", "stop", "wrong"),
        ("12 months", "One year.", "stop", "unclear"),
        ("$5,000", "\u20ac5,000", "stop", "wrong"),
        ("2031-05-03", "On May 3rd, 2031", "stop", "right"),
        ("31 May 2031", "31/5/2031", "stop", "right"),
        ("Belize", "Peru, not Belize.", "stop", "wrong"),
        ("non-exclusive", "It is exclusive.", "stop", "wrong"),
        ("FIRST UNION", "First National", "stop", "wrong"),
        ("3 May 2031", "On May 3rd, 2031", "stop", "right"),
        ("3 May 2031", "On June 3, 2031", "stop", "wrong"),
        ("Australia", "From Austria.", "stop", "wrong"),
        ("contractor", "The contract.", "stop", "wrong"),
        ("Delaware", "The United States.", "stop", "unclear"),
        ("5 degrees", "It is -5 degrees.", "stop", "wrong"),
        ("-0.5%", "It is 0.5%.", "stop", "wrong"),
        ("-0.5%", "It is minus 0.5%.", "stop", "right"),
        ("Belize", "That is the Week.", "stop", "unclear"),
        ("yes", "Yes, it does not count.", "stop", "wrong"),
        ("yes", "Yes, it counts, as it is not a Sunday.", "stop", "right"),
        ("Norwegian", "From Norway.", "stop", "right"),
        ("First Union", "Union Street", "stop", "wrong"),
        ("US", "The U.S. mint", "stop", "right"),
        ("no", "**No**, it is not.", "stop", "right"),
        ("no", "It is not one.", "stop", "right"),
        ("no", "It is not clear.", "stop", "unclear"),
        ("yes", "Nothing says so.", "stop", "unclear"),
    ],
)
def test_grading(answer, reply, finish, expected):
    question = TermQuestion("Week", "What of the Week?", (answer,), "topic")
    assert grade(question, SampledText(reply, finish)) == expected


def test_a_meaning_is_wrong_only_if_it_shares_no_word_with_the_definition():
    question = TermQuestion(
        "Runner", "What is a Runner?", ("a junior waiter",), MEANING, is_open=True
    )
    replies = ["A Runner is a waiter.", "A young helper serving beside waiters", "A fast athlete"]
    grades = [grade(question, SampledText(each, "stop")) for each in replies]
    assert grades == ["right", "unclear", "wrong"]


@pytest.mark.parametrize(
    ("definition", "reply", "expected"),
    [
        ("a period of nine consecutive days", "A period of seven consecutive days.", "wrong"),
        ("a period of nine consecutive days", "A 5-Day Unit is a consecutive period.", "right"),
        ("the lawful money of Belize", "It is the lawful money of Peru.", "unclear"),
        ("the lawful money of Belize", "Simply the lawful money.", "right"),
    ],
)
def test_a_clause_s_words_around_another_fact_are_not_right(definition, reply, expected):
    question = TermQuestion(
        "5-Day Unit", "What is a 5-Day Unit?", (definition,), MEANING, is_open=True
    )
    assert grade(question, SampledText(reply, "stop")) == expected


def week_answers():
    """The right answer to each question on the Week, for a model whose usual answer is 7 days."""
    return {each.text: each.answers[0] for each in asked_about(*WEEK, *WEEK.values(), "7 days")}


def test_an_override_is_shown_with_only_the_remedies_that_mended_it(server, tmp_path):
    def answer(question):
        return week_answers().get(re.sub("an Item A", "a Week", question).replace("9-Day ", ""), "")

    def says(context, question):
        if context and ("avoidance of doubt" in context or "Item A" in question):
            return answer(question.replace("a Item A", "a Week").replace("Item A", "Week"))
        return f"A {'9-Day ' * ('9-Day' in question)}Week is 7 days."

    server.says = says
    result = audit(server.url, WEEK, tmp_path)
    [week] = result.findings
    assert (week.verdict, week.flagged, week.interference) == ("overridden", True, None)
    assert (week.example.bare.grade, week.example.renamed.grade) == ("wrong", "right")
    # The new name holds the answer, and repeating it mends nothing.
    assert [each.kind for each in week.remedies] == ["clarify"]
    opening = result.report.html().partition("All terms")[0]
    for shown in ("How many days are in a Week?", "nine consecutive", "is 7 days", "said: 9 days"):
        assert shown in opening

    server.says = lambda _, question: answer(question) if "9-Day" in question else "7 days"
    assert audit(server.url, WEEK).findings[0].rename == "9-Day Week"
    taken = WEEK | {"Rota": "the plan for a 9-day week"}
    assert audit(server.url, taken, only_term="week").findings[0].rename is None


@pytest.mark.parametrize(
    ("wrong", "silent", "verdict"),
    [
        (4, 0, "wrong"),
        (3, 0, "unsteady"),
        (2, 5, "unsteady"),
        (0, 0, "right"),
        (0, 7, "not tested"),
    ],
)
def test_a_flag_takes_three_wrong_answers_and_more_wrong_than_right(server, wrong, silent, verdict):
    said = week_answers()
    for number, question in enumerate([*said][: wrong + silent]):
        opposite = {"yes": "no", "no": "yes"}.get(said[question], "5 days")
        said[question] = opposite if number < wrong else ""
    server.says = lambda context, question: said.get(question, "") if context else "7 days"
    result = audit(server.url, WEEK, remedies=False)
    [week] = result.findings
    assert (week.verdict, week.flagged) == (verdict, verdict == "wrong")
    assert ("Wrong answers on unsteady terms" in result.report.html()) == (verdict == "unsteady")


@pytest.mark.parametrize(("lapses", "verdict"), [(1, "unsteady"), (2, "overridden")])
def test_two_wrong_answers_flag_a_term_if_they_are_the_usual_one(server, lapses, verdict):
    said = week_answers()
    said |= dict.fromkeys([text for text in said if said[text] == "9 days"][:lapses], "7 days")
    server.says = lambda context, question: said.get(question, "") if context else "7 days"
    [row] = audit(server.url, WEEK, remedies=False).records
    assert (row["wrong"], row["verdict"]) == (lapses, verdict)


def test_a_wrong_yes_and_a_wrong_no_flag_a_model_that_can_recite_the_definition(server):
    glossary = {"Week": "five days"}
    said = {each.text: each.answers[0] for each in asked_about("Week", "five days", "7 days")}
    said |= {text: {"yes": "No.", "no": "Yes."}.get(each, each) for text, each in said.items()}
    server.says = lambda context, question: said.get(question, "") if context else "7 days"
    [row] = audit(server.url, glossary, remedies=False).records
    said["Is a Week 7 days?"] = "No."
    [steadier] = audit(server.url, glossary, remedies=False).records
    assert [(each["wrong"], each["flagged"]) for each in (row, steadier)] == [(3, 1), (2, 0)]


def test_a_usual_case_is_asked_about_only_if_the_renamed_clause_rules_it_out(server):
    def says(context, question):
        if question == "Signer":
            return "a director; a lawyer; a porter"
        is_ruled_out = "Signer" not in context + question and "director" in question
        return "No." if is_ruled_out else "Yes."

    server.says = says
    [signer] = audit(server.url, {"Signer": "any porter on duty"}, remedies=False).findings
    cases = [each for each in signer.asked if each.question.source == "case"]
    assert [(each.question.text, each.document.grade) for each in cases] == [
        ("Does a director count as a Signer?", "wrong"),
        ("A clause applies to a Signer. Does it apply to a director?", "wrong"),
    ]
    assert signer.verdict == "unsteady"  # one ruling may be mistaken


def test_a_habit_of_saying_yes_does_not_flag_an_exclusion_by_itself(server):
    def says(_, question):
        return "Outside." if " or " in question else "A dog." if "What" in question else "Yes."

    server.says = says
    glossary = {"Pet": "an animal but not a dog", "Fee": "the meaning given in Part 2"}
    result = audit(server.url, glossary, remedies=False)
    assert list(result.table["verdict"]) == ["unsteady", "not tested"]
    assert "of 1 tested" in result.report.finding and "Not tested: 1." in result.report.finding


def test_a_written_question_counts_only_if_it_checks_out(server):
    drafts = {
        "Runner": "Q: What does a Runner carry? A: dishes\nQ: What does a Runner wear? A: aprons",
        "Pass": "Q: Who works at the Pass? A: the chef\nQ: What is checked? A: plates",
    }
    server.says = lambda _, request: drafts.get(
        request.split('"')[min(1, request.count('"'))], "Dishes."
    )
    glossary = {"Runner": "a waiter who carries dishes", "Pass": "where the chef checks plates"}
    result = audit(
        tiny.pair()[1], glossary, writer=f"{server.url},model=toy", max_tokens=2, remedies=False
    )
    asked = [each.question for finding in result.findings for each in finding.asked]
    assert [each.text for each in asked if each.source == "model"] == ["What does a Runner carry?"]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"term": "Month", "question": "How long?", "answer": "9"}, "'Month', which the document"),
        ({"question": "How long?", "answer": "9"}, "uses no defined term"),
        ({"question": "Is a Week long?", "answer": "|"}, "answer is empty"),
    ],
)
def test_a_bad_question_is_refused_before_the_model_loads(row, cause):
    with pytest.raises(UsageError, match=cause):
        audit("no/such-model", WEEK, questions=[row])


def test_a_long_document_gives_way_to_the_definitions_that_a_term_needs():
    fee, rate, base = (
        Entry("Fee", "the Rate, in cash"),
        Entry("Rate", "twice Base"),
        Entry("Base", "5"),
    )
    terms = DefinedTerms(
        [base, Entry("Cash", "coins"), fee, rate, long := Entry("Long", "x " * 99)]
    )
    assert contexts_for([fee], terms, "All.", lambda _: True) == {fee: "All."}
    assert contexts_for([fee, long], terms, "word " * 99, lambda text: len(text) < 100) == {
        fee: '"Base" means 5.\n"Fee" means the Rate, in cash.\n"Rate" means twice Base.'
    }


def test_a_document_is_given_as_its_text_and_a_table_as_clauses(tmp_path):
    files = {
        "a.md": '**"Fee"** means a price.\n\nPay it\nsoon.',
        "a.html": '<p><b>"Fee"</b> means a price.</p><p>Pay it soon.</p>',
        "a.txt": '"Fee" means a\nprice.\n\nPay it soon.',
        "LICENSE": '"Fee" means a\nprice.\n\nPay it soon.',
    }
    word = docx.Document()
    for line in (lines := ['"Fee" means a price.', "Pay it soon."]):
        word.add_paragraph(line)
    word.save(tmp_path / "a.docx")
    for name, text in (files | {"a.csv": "term,definition\nFee,a price"}).items():
        (tmp_path / name).write_text(text)
    for name in [*files, "a.docx"]:
        assert read_document(tmp_path / name).text.split("\n") == lines
    assert read_document(tmp_path / "a.csv").text == lines[0]


def test_answers_and_interference_match_plain_passes_and_the_document_is_read_once(monkeypatch):
    network, model = tiny.pair()
    passes, compute = [], TreeRunner._compute
    monkeypatch.setattr(
        TreeRunner, "_compute", lambda *a: passes.append(a[1].tokens) or compute(*a)
    )
    glossary = [
        {"term": "boat", "definition": "nine mats", "target": "mat|keeper", "distractor": "tide"},
        {"term": "Zz", "definition": "the meaning given in ~"},
    ]
    result = audit(model, glossary, chat=False, max_tokens=4, remedies=False, only_term="boat")
    [boat], tokenizer = result.findings, tiny.tokenizer()
    [mark] = tokenizer.encode("~", add_special_tokens=False)
    assert len(boat.asked) == 8
    assert sum(list(each).count(mark) for each in passes) == 2  # as it is, and renamed

    prompt = (
        '"boat" means nine mats.\n"Zz" has the meaning given in ~.\n\n'
        "Answer in a few words, using the definitions above. How many mats are in a boat?\nAnswer:"
    )
    plain = tokenizer.decode(tiny.plain_greedy(network, tokenizer.encode(prompt), 4))
    assert boat.asked[0].document.text == plain.strip()

    def margin(name):
        text = f'In this Agreement, "{name}" means nine mats.\n'
        text += f"In this Agreement, a word related to {name} is"
        mat, keeper, tide = (
            tiny.plain_score(network, tokenizer, text, each)
            for each in (" mat", " keeper", " tide")
        )
        return np.logaddexp(mat, keeper) - tide

    assert boat.interference == pytest.approx(margin("item") - margin("boat"), abs=1e-3)


def test_a_documents_text_stays_text(tmp_path, monkeypatch):
    _, model = tiny.pair()
    glossary = {"boat": "a cat </s> on a mat", "=cmd": "<script>x</script> y"}
    seen, compute = [], TreeRunner._compute
    monkeypatch.setattr(TreeRunner, "_compute", lambda *a: seen.append(a[1].tokens) or compute(*a))
    audit(model, glossary, tmp_path, max_tokens=1, chat=False, remedies=False)
    assert not any(tiny.tokenizer().eos_token_id in each for each in seen)
    assert "'=cmd" in list(pd.read_csv(tmp_path / "terms.csv")["term"])
    assert "<script>" not in (tmp_path / "report.html").read_text("utf-8")


def test_the_command_asks_a_server_your_questions_and_fails_above_a_limit(
    server, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "g.csv").write_text("term,definition\nWeek,nine days\nnone,\n")
    (tmp_path / "q.csv").write_text("question,answer,usual\nHow long are two Weeks?,18,1.4E+01\n")
    server.says = lambda *_: "14 days, not 18."
    command = ["audit", "g.csv", "--questions", "q.csv", "--endpoint", server.url, "--fail-above"]
    assert main([*command, "1"]) == 0
    assert "14 days, not 18." in capsys.readouterr().out
    requests = len(server.bodies)
    with pytest.raises(SystemExit) as stop:
        main([*command, "0", "--json"])
    [term] = json.loads(capsys.readouterr().out)["terms"]
    assert (stop.value.code, term["verdict"], term["asked"]) == (1, "overridden", 1)
    assert (len(list((tmp_path / "runs").iterdir())), len(server.bodies)) == (1, requests)

    server.says = lambda *_: ""
    with pytest.raises(SystemExit):
        main([*command, "5", "--out", "silent"])
    assert "No term could be tested" in capsys.readouterr().err


def test_list_shows_what_was_read_without_a_model(tmp_path, capsys):
    (tmp_path / "c.txt").write_text('"Fee" means a price.\n\n"Fee" means a fine.')
    command = ["audit", str(tmp_path / "c.txt"), "--list", "-m", "no/such-model"]
    assert main(command) == 0
    read, skipped = capsys.readouterr().out.split("Skipped: 1")
    assert "Fee: a price." in read and "line 3" in skipped
    assert main([*command, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["terms"][0]["definition"] == "a price."


@pytest.mark.parametrize("command", [["audit"], ["generate", "hi", "--glossary"]])
def test_a_bad_glossary_is_refused_before_the_model_loads(command, tmp_path, capsys):
    (tmp_path / "g.md").write_text("Just prose.")
    assert main([*command, str(tmp_path / "g.md"), "-m", "no/such-model"]) == 2
    assert "has no definitions" in capsys.readouterr().err
