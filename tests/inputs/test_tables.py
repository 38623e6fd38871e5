import contextlib
import csv
import datetime
import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unprior.errors import UsageError
from unprior.inputs.files import MAX_BYTES, MAX_FIELD, MAX_ROWS, decode
from unprior.runs.tables import Row, read_list, read_table

STROOP = Path(__file__).parents[3] / "shared" / "data" / "stroop"
COLUMNS = ["word", "target"]
PAIRS = [("café", "big"), ("null", "007")]
CSV = "word,target\ncafé,big\nnull,007\n"
RECORDS = [dict(zip(COLUMNS, pair, strict=True)) for pair in PAIRS]
JSON_LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(name)


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def save(book):
    book.save("t.xlsx")
    return Path("t.xlsx")


def pairs(path, **options):
    return [(row["word"], row["target"]) for row in read_table(path, COLUMNS, **options)]


def refusal(path, **options):
    with pytest.raises(UsageError) as error:
        pairs(path, **options)
    assert "\n" not in str(error.value)
    return str(error.value)


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        CSV.rstrip(),
        *(CSV.replace(",", separator) for separator in [";", "\t", "|", " , "]),
        *(CSV.replace("\n", ending) for ending in ["\r\n", "\r", "\r\r\n", ",,\n", "\n,\n"]),
        *(CSV.encode(encoding) for encoding in ["utf-8-sig", "utf-16", "cp1252"]),
        "sep=;\n" + CSV.replace(",", ";"),
        "sep=:\n" + CSV.replace(",", ":"),
        '"Word list, draft\n\n' + CSV,
        f"```csv\n{CSV}```\n",
        ' TARGET ,,Word\nbig,,café\n"007",, "null"\n',
        ",word,target\n0,café,big\n1,null,007\n",
        "word,target\ncafé,big\nword,target\nnull,007\n",
        JSON_LINES,
        "**Word**|`Target:`\n--|--\ncafé|big\nnull|007\n",
        '"word" , "target"\n"café" , "big" \n"null" ,007\n',
        '\ufeff"word",target\ncafé,big\n\ufeff"word",target\nnull,007\n\x1a',
        "word,target,n\ncafé,big,1.5\nnull,007,2\nTotal,,3.5\n",
        CSV + "Grand total:,2\n,\n",
    ],
)
def test_csv_forms_read_alike(content):
    assert pairs(write("t.csv", content)) == PAIRS


@pytest.mark.parametrize("name", ["t.json", "t.jsonl"])
@pytest.mark.parametrize(
    "content",
    [
        JSON_LINES,
        JSON_LINES.replace("\n", "\r\n\r\n").replace('"word"', '"Word "'),
        json.dumps(RECORDS, indent=2),
        json.dumps([{}, *RECORDS, {"word": "", "target": None}]),
        json.dumps({"version": 1, "tags": ["a"], "items": RECORDS}),
        json.dumps(RECORDS).encode("utf-16"),
        f"```json\n{json.dumps(RECORDS)}\n```",
    ],
)
def test_json_forms_read_alike(name, content):
    assert pairs(write(name, content)) == PAIRS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "word,target\n\na, \n", "t.csv, row 3, column target is empty"),
        ("t.csv", "word,target\na\n", "t.csv, row 2, column target is empty"),
        ("t.csv", 'word,target\n"a\nb",c\n,d\n', "t.csv, row 3 (line 4), column word is empty"),
        ("t.csv", "Title\nword;goal\na;b\n", "t.csv, row 2: no column target among 'word', 'goal'"),
        ("t.csv", "a,b\nc,d\n", "t.csv, row 1: no column word, target among 'a', 'b'"),
        ("t.csv", "word,target,Word\na,b,c\n", "t.csv, row 1: column word appears twice"),
        ("t.csv", "word,target\na,b,c\n", "t.csv, row 2, column 3: 'c' is under no column name"),
        ("t.csv", "word,target,\na,b,c\n", "t.csv, row 2, column 3"),
        ("t.csv", 'word,target\na,"b\nc,d\n', "t.csv, row 2: a double quote opens a cell"),
        ("t.csv", 'word,target\na,"b\nc,"d"\n', "t.csv, row 2: a double quote opens a cell"),
        ("t.csv", "word,target\n,\n", "t.csv has no rows"),
        ("t.csv", CSV + "Total,\n", "t.csv, row 4 looks like a row of totals"),
        ("t.csv", CSV + "total,12\n", "t.csv, row 4 looks like a row of totals"),
        ("t.csv", "word,target\na,#NAME?\n", "row 2, column target holds the error #NAME?"),
        ("t.csv", 'word,target\n"a," b,c\n', "t.csv, row 2: a double quote opens a cell"),
        ("t.csv", "word,target\nщипцы,щи\n".encode("cp1251"), "name its encoding"),
        ("t.csv", "word,target\n你好世界,大\n".encode("gbk"), "name its encoding"),
        ("t.csv", "{\\rtf1 word,target}", "is RTF or PDF"),
        ("t.json", '{"a":' * 51 + "1" + "}" * 51, "nested over 50 levels"),
        ("t.csv", "", "t.csv has no rows"),
        ("t.csv", bytes(range(256)), "t.csv is not text"),
        ("t.csv", "word,target\na,b\0\n", "line 2 holds a NUL byte"),
        ("t.json", "[]", "t.json has no rows"),
        ("t.json", '[{"word": "a"}]', "t.json, row 1: no column target among 'word'"),
        ("t.json", '[["a", "b"]]', "t.json, row 1 is not a JSON object"),
        ("t.json", '{"word": "a", "word": "b"}', "key 'word' appears twice"),
        ("t.json", '{"word": "a", "Word": "b", "target": "c"}', "column word appears twice"),
        ("t.json", '{"word": ["a"], "target": "b"}', "t.json, row 1, column word holds a list"),
        ("t.json", '{"word": "\\ud83d", "target": "b"}', "column word holds half of a character"),
        ("t.json", json.dumps({"a": RECORDS, "b": RECORDS}), "both 'a' and 'b' hold rows"),
        ("t.json", "[" * 100_000, "nested over 50 levels"),
        ("t.json", "9" * 5000, "a number is too long"),
        ("t.jsonl", JSON_LINES + '\n{"word": "a"}', "t.jsonl, row 4, column target is empty"),
        ("t.jsonl", JSON_LINES + '{"word": "a', "t.jsonl, line 3, character 10: not valid JSON"),
        ("t.jsonl", JSON_LINES.replace("\n", ""), "several JSON values share a line"),
        ("t.xlsx", b"PK\x03\x04 cut short", "t.xlsx is not a readable workbook"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_mistakes_are_named(name, content, message):
    assert message in refusal(write(name, content))


def test_missing_file_and_folder():
    assert refusal(Path("t.csv")) == "t.csv: no such file; check the path"
    assert "is a folder" in refusal(Path())


def test_size_limit():
    with Path("t.csv").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    assert "over the limit of 100 MB" in refusal(Path("t.csv"))


def test_size_limit_holds_for_an_unpacked_workbook(monkeypatch):
    monkeypatch.setattr("unprior.inputs.files.MAX_BYTES", 5000)
    with zipfile.ZipFile("t.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", " " * 5001)
    assert "unpacks to over the limit" in refusal(Path("t.xlsx"))


def test_optional_columns_and_places():
    path = write("t.csv", "Title\n\nword,Wrong Answer\na,b\n")
    [row] = read_table(path, ["word"], ["wrong_answer", "note"])
    assert (row["wrong_answer"], row["note"], row.list("note")) == ("b", "", [])
    assert row.where("word") == "t.csv, row 4, column word"


def test_one_of_several_optional_columns_is_enough():
    [row] = read_table(write("t.csv", "Title\nclaim;id\na;1\n"), [], ["question", "claim"])
    assert (row["question"], row["claim"]) == ("", "a")


def test_a_required_column_may_be_allowed_empty_cells():
    assert pairs(write("t.csv", "word,target\na,\n"), may_be_empty=["target"]) == [("a", "")]
    assert "no column target" in refusal(write("t.csv", "word\na\n"), may_be_empty=["target"])


def test_one_column_keeps_its_separators():
    path = write("t.csv", 'word\na, b; c\n"d,\ne"\nword\n')
    assert [row["word"] for row in read_table(path, ["word"])] == ["a, b; c", "d,\ne", "word"]


def test_a_title_may_be_the_name_of_a_column():
    path = write("t.csv", "Word\n\nid,word\n1,a\n")
    assert [row["word"] for row in read_table(path, ["word"])] == ["a"]


def test_a_cell_may_start_with_a_quotation():
    path = write("t.tsv", 'word\ttarget\n"Hi," she said\t"a" or "b"\n"c\nd"\te\n')
    assert pairs(path) == [('"Hi," she said', '"a" or "b"'), ("c\nd", "e")]


def test_limits_on_rows_and_cells():
    assert "5,000,000 lines or rows" in refusal(write("t.csv", CSV + "\n" * MAX_ROWS))
    path = write("t.csv", f"word,target\na,{'b' * (MAX_FIELD + 1)}")
    assert "row 2, column target is over the limit of 10,000,000 characters" in refusal(path)


def test_long_cell():
    text = "long " * 100_000 + "end"
    assert pairs(write("t.csv", f"word,target\na,{text}\n")) == [("a", text)]


@pytest.mark.parametrize(
    "cell", ["a|7", " a | 7 |", ["a", 7], '["a", "7"]', "['a', '7']", "['a',7]"]
)
def test_lists(cell):
    [row] = read_table(write("t.json", json.dumps([{"words": cell}])), ["words"])
    assert row.list("words") == ["a", "7"]


def test_a_numpy_array_is_not_taken_for_one_word():
    [row] = read_table(write("t.csv", "words\n['a' 'b']\n"), ["words"])
    assert row.list("words") == ["a", "b"]
    [row] = read_table(write("t.csv", "words\n['a' ... 'z']\n"), ["words"])
    with pytest.raises(UsageError, match="row 2, column words is not a readable list"):
        row.list("words")


def test_json_values():
    record = {"a": 3.0, "b": False, "c": None, "d": float("nan"), "e": " x\xa0y\n", "f": [{"n": 1}]}
    [row] = read_table(write("t.json", json.dumps(record)), ["a", "b"], list("cdef"))
    assert [row[column] for column in "abcde"] == ["3", "false", "", "", "x y"]
    assert (row.exact("e"), row.raw("f")) == (" x\xa0y\n", [{"n": 1}])


def test_workbook_values_and_row_numbers():
    cells = [["007", 3.0], ["NA", 2.5], [True, datetime.date(2024, 1, 2)]]
    rows = [[], ["Title"], [None, "Word", "Target"], *([None, *row] for row in cells)]
    path = save(workbook(Items=rows))
    assert pairs(path) == [("007", "3"), ("NA", "2.5"), ("true", "2024-01-02")]
    assert read_table(path, COLUMNS)[0].where("word") == "t.xlsx, row 4, column word"


def test_workbook_sheet_is_the_visible_one_with_the_columns():
    book = workbook(Notes=[["Read me"]], Blank=[], Old=[COLUMNS, ["a", "b"]], New=[COLUMNS, *PAIRS])
    assert "sheets 'Old' and 'New' each have the columns" in refusal(save(book))
    book["Old"].sheet_state = "hidden"
    assert pairs(save(book)) == PAIRS
    assert read_table(save(book), COLUMNS)[0].place == "t.xlsx, sheet New, row 2"


def test_merged_cell_fills_its_rows():
    book = workbook(Items=[COLUMNS, ["a", "x"], ["b"]])
    book["Items"].merge_cells("B2:B3")
    assert pairs(save(book)) == [("a", "x"), ("b", "x")]


def test_formula_error():
    path = save(workbook(Items=[COLUMNS, ["a", "#N/A"]]))
    assert "t.xlsx, row 2, column target holds the error #N/A" in refusal(path)


@pytest.fixture
def never_laid_out(monkeypatch):
    monkeypatch.setattr("unprior.inputs.tables.workbook.CalamineWorkbook", None)


def archive(parts):
    with zipfile.ZipFile("t.xlsx", "w", zipfile.ZIP_DEFLATED) as file:
        for name, text in parts.items():
            file.writestr(name, text)
    return Path("t.xlsx")


def ods(rows):
    return archive(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest/>",
            "content.xml": f'<office:body><table:table table:name="S">{rows}</table:table>',
        }
    )


def ods_row(*texts, times=1, gap=0):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    blank = f'<table:table-cell table:number-columns-repeated="{gap}"/>' * bool(gap)
    cells = blank + "".join(map(cell.format, texts))
    return f'<table:table-row table:number-rows-repeated="{times}">{cells}</table:table-row>'


def test_empty_cells_with_a_style_do_not_count():
    book = workbook(Items=[COLUMNS, *PAIRS])
    book["Items"]["XFD400"].number_format = "0%"
    assert pairs(save(book)) == PAIRS
    rows = "".join(ods_row(*row) for row in [COLUMNS, *PAIRS])
    assert pairs(ods(rows + ods_row(times=1_000_000, gap=1024))) == PAIRS


def test_repeats_that_would_fill_memory(never_laid_out):
    rows = ods_row(*COLUMNS) + ods_row(times=999_998, gap=1) + ods_row("x", gap=20)
    assert "reaches row 1000000 and column 21" in refusal(ods(rows))
    parts = {
        "xl/sharedStrings.xml": f"<si><t>{'a' * 10**6}</t></si>",
        "xl/worksheets/sheet1.xml": '<c r="A1" t="s"><v>0</v></c>' * 1001,
    }
    assert "repeats its texts to over 1 GB" in refusal(archive(parts))


def test_stray_cell_far_from_the_table(never_laid_out):
    book = workbook(Items=[COLUMNS, *PAIRS])
    book["Items"]["XFD400"] = "x"
    assert "reaches row 400 and column 16384" in refusal(save(book))


def test_named_encoding():
    path = write("t.csv", "word,target\nжди,щи\n".encode("cp1251"))
    assert pairs(path, encoding="cp1251") == [("жди", "щи")]
    assert "is not text in utf-8" in refusal(path, encoding="utf-8")
    assert "unknown encoding 'klingon'" in refusal(path, encoding="klingon")


characters = st.characters(codec="utf-8", exclude_characters="\0\r\x1a\xa0\ufeff")
cells = st.text(characters | st.sampled_from(',;\t|"\n'), min_size=1).map(str.strip).filter(bool)


@given(st.text(characters), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_unicode_text_round_trips(text, encoding):
    assert decode(text.encode(encoding), Path("t.txt")) == text


@given(st.lists(st.tuples(cells, cells), min_size=1, max_size=4), st.sampled_from(",;\t|"))
def test_what_csv_writes_is_read_back(rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([COLUMNS, *rows])
    assert pairs(write("t.csv", text.getvalue())) == rows


@given(
    st.sampled_from([b"", CSV.encode(), JSON_LINES.encode(), b"PK\x03\x04", b"\xd0\xcf\x11\xe0"]),
    st.binary() | st.text('[]{}",:;\n\\ a1').map(str.encode),
)
def test_damage_is_a_usage_error(start, damage):
    with contextlib.suppress(UsageError):
        assert pairs(write("t.csv", start + damage))


@given(st.integers(0, 10**6), st.binary(min_size=1, max_size=4))
def test_a_damaged_workbook_is_read_or_refused(at, damage):
    data = save(workbook(Items=[COLUMNS, *PAIRS])).read_bytes()
    at %= len(data)
    with contextlib.suppress(UsageError):
        assert pairs(write("t.xlsx", data[:at] + damage + data[at + len(damage) :])) == PAIRS


@given(st.lists(cells, min_size=1, max_size=4), st.sampled_from([json.dumps, repr]))
def test_what_json_and_pandas_write_for_a_list_is_read_back(items, written):
    assert Row("here", {"words": written(items)}).list("words") == items


def test_import_is_light():
    code = "import sys, unprior.runs.prompts; assert not {'torch', 'pandas'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.skipif(not STROOP.exists(), reason="needs ../shared/data/stroop")
def test_published_stroop_files():
    styles = read_table(STROOP / "styles.csv", ["style", "template"])
    assert [row["template"].count("\n") for row in styles] == [3, 1, 1, 1]
    items = read_table(STROOP / "items.csv", COLUMNS, ["neutrals"])
    assert {len(row.list("neutrals")) for row in items} == {6}


def test_a_list_is_the_same_however_it_is_saved():
    items = ["café society", "delve, dive"]
    Path("a.txt").write_text("cafe\u0301\xa0society \r\n\r\ndelve, dive", "utf-16")
    Path("a.csv").write_text('café society\n"delve, dive"\n', "utf-8")
    book = openpyxl.Workbook()
    for item in items:
        book.active.append([item])
    book.save("a.xlsx")
    assert [read_list(Path(name)) for name in ("a.txt", "a.csv", "a.xlsx")] == [items] * 3
    Path("b.csv").write_text(CSV, "utf-8")
    with pytest.raises(UsageError, match="row 1 has several columns"):
        read_list(Path("b.csv"))
