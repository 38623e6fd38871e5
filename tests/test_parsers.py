"""Properties of the parsers: what was written is read back, and nothing else crashes them."""

import contextlib
import csv
import html
import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from unprior.distill.questions import LETTERS
from unprior.distill.reading.choices import choices_in_cell
from unprior.diversity.conditions import parse_condition, parse_conditions
from unprior.diversity.judge.rubric import CRITERIA, verdict
from unprior.diversity.sweeping.tasks import Task, read_tasks
from unprior.diversity.texts import read_texts
from unprior.errors import UsageError
from unprior.inputs.yaml import yaml_documents
from unprior.runs.ratings import RatedItem, RatingQuestion, read_ratings, write_sheets
from unprior.runs.tables import Row
from unprior.stroop.glossary.formats.markup import plain_text
from unprior.stroop.glossary.reading import read_glossary

words = st.text("bcdfghjklmpqéñ", min_size=3, max_size=6)
phrases = st.lists(words, min_size=3, max_size=6).map(" ".join)
glossaries = st.dictionaries(words.map(str.title), phrases, min_size=2, max_size=5)


def jumbles(pieces):
    return st.lists(st.sampled_from(pieces), max_size=25).map("".join)


def retyped(label):
    wide = "".join(chr(ord(letter) + 0xFEE0) for letter in label)
    return st.sampled_from([label, label.upper(), f" {label} ", f"{label}.", wide])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("parsers")


def write(path, text):
    path.write_bytes(text.encode())
    return path


def write_csv(path, rows, separator=","):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=separator).writerows(rows)
    return path


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("g.txt", '"{}" means {}.\n'),
        ("g.txt", "(a) \u201c{}\u201d shall mean {};\n\n"),
        ("g.txt", "{} means {}.\n"),
        ("g.txt", 'Parties: {1} (the "{0}").\n\n'),
        ("g.txt", "{}: {}\n"),
        ("g.md", "- **{}**: {}\n"),
        ("g.md", "{}\n: {}\n\n"),
        ("g.md", "## {}\n\n{}\n\n"),
        ("g.html", "<dt>{}</dt><dd>{}</dd>"),
        ("g.csv", "{};{}\n"),
        ("g.yml", "- term: {}\n  definition: {}\n"),
    ],
)
@given(glossary=glossaries, ending=st.sampled_from(["\n", "\r\n", " \n"]))
def test_a_glossary_is_read_back(folder, name, form, glossary, ending):
    text = "".join(form.format(*entry) for entry in glossary.items()).replace("\n", ending)
    entries = read_glossary(write(folder / name, text)).entries
    assert {entry.term: entry.definition.rstrip(".") for entry in entries} == glossary


PIECES = [
    *"\"'()[]{}*_`|:;,.#<>&\\-\t\xa0\u200b\u201c\u201d\f",
    *["\n", "\n", "\n\n", " ", "Fee", "a sum", " means ", '"Fee"', '(the "Kit")', '("OK")', "(a) "],
    *["## ", "**", "\n: ", "\n```\n", "\n--|--\n", "Glossary", "term", "definition", "Total", ": "],
    *["<dl>", "<dt>", "<dd>", "<table>", "<tr>", "<td>", "</table>", "</dl>", "</dd>"],
    *["<br>", "<!--", "<![", "<p>"],
]


@pytest.mark.parametrize("name", ["g.md", "g.txt", "g.html", "g.csv", "g.yml"])
@given(text=jumbles(PIECES))
def test_any_glossary_gives_whole_entries_or_one_line(folder, name, text):
    try:
        entries = read_glossary(write(folder / name, text)).entries
    except UsageError as error:
        assert "\n" not in str(error)
    else:
        assert all(entry.term and entry.definition for entry in entries)
        assert len({entry.term.casefold() for entry in entries}) == len(entries) > 0


def nestings(keys, leaves):
    return st.recursive(
        leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3)
    )


FIELD_NAMES = st.sampled_from(["term", "Term", "Description", "def", "terms", "en", "de", "Fee"])


@given(nestings(FIELD_NAMES, st.sampled_from(["", "a sum", "Kit", 3, None, True])))
def test_any_nesting_is_read_or_refused(folder, value):
    with contextlib.suppress(UsageError):
        assert read_glossary(write(folder / "g.json", json.dumps(value))).entries


texts = st.text("ab :#-'\"\n&*[{é", min_size=1, max_size=6)


@given(nestings(texts, texts), st.booleans())
def test_yaml_with_aliases_is_read_back(value, flow):
    text = yaml.dump([value, value], default_flow_style=flow, allow_unicode=True)
    assert yaml_documents(text, "g.yml") == [[value, value]]


MARKUP = ["{}", "**{}**", "_{}_", "`{}`", "[{}](#a)", "<b>{}</b>", "{}[^1]", "{} ~~old~~"]


@given(st.lists(st.tuples(words, st.sampled_from(MARKUP))))
def test_markup_leaves_its_words(marked):
    text = "\n".join(form.format(word) for word, form in marked)
    assert plain_text(text) == " ".join(word for word, _ in marked)


@given(st.text("ab<>&\"'/ ;#"))
def test_escaped_html_is_text(text):
    assert plain_text(html.escape(text)) == " ".join(text.split())


def lettered(form, separator):
    return lambda choices: separator.join(map(form.format, LETTERS, choices))


CHOICE_FORMS = [list, json.dumps, repr, "|".join, "\n".join, "; ".join]
CHOICE_FORMS += [lettered("({}) {}", " "), lettered("{}. {}", "\n"), lettered("{}) {}", " | ")]


@given(st.lists(phrases, min_size=2, max_size=6), st.sampled_from(CHOICE_FORMS))
def test_choices_are_read_back(choices, form):
    found = choices_in_cell(Row("here", {"choices": form(choices)}), "choices")
    assert found == dict(zip(LETTERS, choices, strict=False))


CHOICE_PIECES = [*"|;\n[]'\", ", "a) ", "B. ", "red"]


@given(nestings(st.sampled_from(["label", "text", "A"]), jumbles(CHOICE_PIECES) | st.none()))
def test_any_choices_are_read_or_refused(cell):
    with contextlib.suppress(UsageError):
        assert all(choices_in_cell(Row("here", {"choices": cell}), "choices").values())


@pytest.fixture(scope="module")
def key(folder):
    items = [RatedItem({"text": "a text"}, {}) for _ in range(3)]
    questions = [
        RatingQuestion("sound", "?", ("yes", "no")),
        RatingQuestion("best", "?", ("1", "2")),
    ]
    return write_sheets(folder / "sheets", items, questions, "").key


@given(st.data(), st.sampled_from(",;\t"))
def test_ratings_are_read_back_however_they_are_typed(folder, key, data, separator):
    rows, expected = [["id", "rater", "sound", "best"]], []
    for item in data.draw(st.permutations(list(json.loads(key.read_text())["items"]))):
        sound, best = data.draw(st.sampled_from(["yes", "no"])), data.draw(st.sampled_from("12"))
        number = retyped(best) | st.sampled_from([f"{best}.0", f"{best},00", f"Text {best}"])
        rows.append([item, *map(data.draw, [retyped("ann"), retyped(sound), number])])
        expected += [(item, sound), (item, best)]
    filled = read_ratings(key, [write_csv(folder / "r.csv", rows, separator)])
    assert [(each.item, each.answer) for each in filled.ratings] == expected
    assert filled.counts["raters"] == 1


@given(st.lists(retyped("baseline"), max_size=4))
def test_a_condition_is_one_however_it_is_typed(folder, typed):
    rows = [["prompt", "text", "condition"], *(["p", "t", name] for name in ["baseline.", *typed])]
    conditions = {text.condition for text in read_texts(write_csv(folder / "t.csv", rows))}
    plain = [name.strip() for name in typed if not name.endswith(".")]
    assert conditions == {plain[0] if plain else "baseline."}


@given(st.integers(1, 9999), st.sampled_from(["{}", "{}.0", "{},00", "{:.3E}"]))
def test_a_task_s_count_is_read_back_without_its_total(folder, count, form):
    rows = [["prompt", "max_words"], ["p", form.format(count)], ["q", 1], ["Total", 2]]
    tasks = read_tasks(write_csv(folder / "t.csv", rows))
    assert [task.max_words for task in tasks] == [count, 1]


@given(jumbles([*'{}":()\n\0 ', "```", "def f(a):", "return a", "<think>", "age", "34"]))
def test_a_reply_passes_only_with_what_was_asked(reply):
    assert not Task("p", json={"age": 34}).passes(reply) or '"age"' in reply
    assert not Task("p", defines="f(a)").passes(reply) or "return a" in reply


SETTINGS = {"temperature": st.floats(0, 2), "min_p": st.floats(0, 0.9), "top_k": st.integers(1, 99)}


@given(st.fixed_dictionaries({}, optional=SETTINGS).filter(bool), st.sampled_from([",", " , "]))
def test_a_condition_s_options_are_read_back(options, comma):
    parts = [f"{name.upper().replace('_', '-')}={value}" for name, value in options.items()]
    [(name, sampling)] = parse_conditions([comma.join(parts)]).items()
    assert {option: getattr(sampling, option) for option in options} == options
    assert parse_condition(name) == sampling


@given(jumbles([*",=| -.1", "medium", "pause", "grid", "temperature", "nan", "protected_words"]))
def test_any_condition_is_read_or_refused(name):
    with contextlib.suppress(UsageError):
        for spelled, sampling in parse_conditions([name]).items():
            assert parse_condition(spelled) == sampling


grades = st.fixed_dictionaries({name: st.integers(1, 5) for name in CRITERIA})
GRADE_FORMS = ['"{}": {},', "- **{}**: {}/5\n", "{} = {} (fine)\n", '"{}": "{}.0", ']


@given(grades, st.permutations(list(CRITERIA)), st.sampled_from(GRADE_FORMS), phrases)
def test_a_verdict_is_read_back_only_when_whole_and_not_an_echo(given, order, form, prose):
    lines = [form.format(name, given[name]) for name in order]
    reply = f"<think>overall: 9</think>{prose}\n{''.join(lines)}"
    assert verdict(reply, prose) == given
    assert verdict("".join(lines[1:])) is None
    assert verdict(reply, "".join(lines)) is None
    assert verdict(f"{reply} overall: {given['overall'] % 5 + 1}") is None
