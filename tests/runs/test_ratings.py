import csv
import html
import json
import math
import re

import numpy as np
import pytest
from scipy import stats

from unprior import UsageError
from unprior.runs.ratings import (
    RatedItem,
    RatingQuestion,
    crossed_mean,
    fleiss_kappa,
    read_ratings,
    write_sheets,
)

QUESTIONS = [RatingQuestion(name, f"Is it {name}?", ("yes", "no")) for name in ("fluent", "sound")]
ITEMS = [RatedItem({"text": f"text {n}"}, {"source": f"secret-{n % 2}", "n": n}) for n in range(12)]


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def save(path, rows, delimiter=","):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)
    return path


@pytest.fixture
def sheets(tmp_path):
    return write_sheets(tmp_path / "out", ITEMS, QUESTIONS, "Rate these.")


@pytest.fixture
def filled(sheets):
    return [row | {"fluent": "Yes.", "sound": "n"} for row in rows_of(sheets.sheet)]


def test_raters_get_shuffled_rows_and_nothing_hidden(sheets):
    texts = [row["text"] for row in rows_of(sheets.sheet)]
    in_order = [item.shown["text"] for item in ITEMS]
    assert texts != in_order and sorted(texts) == sorted(in_order)
    assert sheets.key.parent != sheets.sheet.parent
    assert all("secret" not in file.read_text() for file in sheets.sheet.parent.iterdir())


def test_an_export_overwrites_nothing(sheets):
    sheets.sheet.write_text("ratings")
    key = sheets.key.read_bytes()
    with pytest.raises(UsageError, match="overwrites nothing"):
        write_sheets(sheets.key.parent, ITEMS, QUESTIONS, "", seed=1)
    assert sheets.sheet.read_text() == "ratings" and sheets.key.read_bytes() == key


def test_text_is_inert(tmp_path):
    text = '=1+1 <script>alert("x")</script> ${id} &amp; 🙂\nnext'
    sheets = write_sheets(tmp_path, [RatedItem({"text": text + "\0"}, {})], QUESTIONS, "<b>")
    assert rows_of(sheets.sheet)[0]["text"] == f"'{text}\ufffd"
    (row,) = rows_of(sheets.mturk_batch)
    assert html.unescape(row["text_html"]) == text + "\ufffd"
    assert row["text_html"].isascii() and not set(row["text_html"]) & set('<>"$=\n')
    template = sheets.mturk_template.read_text()
    assert set(re.findall(r"\$\{(\w+)\}", template)) == set(row) and "<b>" not in template


def test_a_sheet_for_each_rater(sheets, filled, tmp_path):
    second = [row | {"sound": ""} for row in filled[:0:-1]]
    files = [save(tmp_path / "1.csv", filled[1:]), save(tmp_path / "2.csv", second, ";")]
    result = read_ratings(sheets.key.parent, files)
    assert result.counts == {
        "raters": 2,
        "ratings": 33,
        "rated_items": 11,
        "unrated_items": 1,
        "blank": 11,
        "rejected": 0,
    }
    texts = {row["id"]: row["text"] for row in filled}
    assert all(texts[each.item] == f"text {each.hidden['n']}" for each in result.ratings)
    assert {each.answer for each in result.of("sound")} == {"no"}


@pytest.mark.parametrize(
    "answers",
    [
        {"Answer.fluent": "yes", "Answer.sound": "no"},
        {"Answer.taskAnswers": json.dumps([{"fluent": "yes", "sound": "no"}])},
    ],
)
def test_mechanical_turk_results(sheets, filled, tmp_path, answers):
    workers = [("W1", "Approved", ""), ("W2", "Submitted", ""), ("W3", "Rejected", "")]
    rows = [
        {"WorkerId": worker, "AssignmentStatus": status, "Input.id": row["id"], "Reject": reason}
        | answers
        for row in filled
        for worker, status, reason in [*workers, ("W4", "Submitted", "too fast")]
    ]
    result = read_ratings(sheets.key, [save(tmp_path / "batch.csv", rows)])
    assert {each.rater for each in result.ratings} == {"W1", "W2"}
    assert result.rejected == 24
    assert [each.answer for each in result.of("fluent")] == ["yes"] * 24


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: [*rows, rows[0] | {"id": "other"}], "row 14: the id 'other' is not in"),
        (lambda rows: [*rows, rows[0]], "row 14: .* already rated .* row 2"),
        (lambda rows: [rows[0] | {"sound": "maybe"}], "column sound: 'maybe' is not a rating"),
        (lambda rows: [rows[0] | {"sound": "", "fluent": ""}], "no ratings found"),
        (lambda rows: [{"id": rows[0]["id"], "fluent": "yes"}], "no answers under sound"),
        (lambda rows: [{"fluent": "yes", "sound": "no"}], "no column id"),
        (lambda rows: [rows[0] | {"rater": "one"}, rows[1]], "row 3 names no rater"),
    ],
)
def test_mistakes_are_named(sheets, filled, tmp_path, change, message):
    with pytest.raises(UsageError, match=message):
        read_ratings(sheets.key, [save(tmp_path / "filled.csv", change(filled))])


def test_wrong_keys_and_repeated_files(sheets, filled, tmp_path):
    file = save(tmp_path / "filled.csv", filled)
    other = write_sheets(tmp_path / "other", ITEMS, QUESTIONS, "", seed=1)
    with pytest.raises(UsageError, match="none of the ids"):
        read_ratings(other.key, [file])
    with pytest.raises(UsageError, match="is not a key"):
        read_ratings(file, [file])
    with pytest.raises(UsageError, match="not `pairs`"):
        read_ratings(sheets.key, [file], study="pairs")
    with pytest.raises(UsageError, match="named twice"):
        read_ratings(sheets.key, [file, tmp_path / "out" / ".." / "filled.csv"])


def test_kappa_by_hand():
    # Agreement (1 + 1 + 1/3) / 3 = 7/9; chance (5/9)² + (4/9)² = 41/81; kappa 22/40.
    kappa = fleiss_kappa("aaabbbccc" + "dde", "yyynnnyyn" + "yny")
    assert kappa.value == pytest.approx(0.55)
    assert (kappa.raters, kappa.items, kappa.left_out) == (3, 3, 2)
    assert math.isnan(fleiss_kappa("ab", "yn").value)
    assert math.isnan(fleiss_kappa("aabb", "yyyy").value)


def test_one_rater_and_distinct_prompts_give_the_t_test():
    values = np.random.default_rng(0).normal(0.4, size=30)
    result, expected = crossed_mean(values, range(30), ["one"] * 30), stats.ttest_1samp(values, 0)
    assert result.p_value == pytest.approx(expected.pvalue)
    interval = (result.estimate.low, result.estimate.high)
    assert interval == pytest.approx(tuple(expected.confidence_interval()))


def test_unanimous_ratings_are_no_stronger_than_a_sign_test():
    result = crossed_mean([1] * 8, list("aabbccdd"), list("xyxyxyxy"))
    assert result.p_value == 0.125 and math.isnan(result.estimate.low)


@pytest.mark.parametrize(("prompt_sd", "rater_sd"), [(1, 0), (0, 1), (1, 1)])
def test_false_alarms_stay_near_the_level_where_a_plain_test_fails(prompt_sd, rater_sd):
    rng = np.random.default_rng(0)
    share = 1 / np.arange(1, 16)  # a few raters do most of the work
    alarms = []
    for _ in range(200):
        prompts, raters = rng.integers(24, size=400), rng.choice(15, 400, p=share / share.sum())
        effects = rng.normal(0, prompt_sd, 24)[prompts] + rng.normal(0, rater_sd, 15)[raters]
        values = np.sign(effects + rng.normal(size=400))
        plain = abs(values.mean()) / values.std() * 20 > 1.96
        alarms.append([crossed_mean(values, prompts, raters).p_value < 0.05, plain])
    crossed, plain = np.mean(alarms, axis=0)
    assert crossed < 0.1 and plain > 0.3
