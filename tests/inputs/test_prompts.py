import json
from pathlib import Path

import openpyxl
import pytest

from unprior.errors import UsageError
from unprior.runs.prompts import read_prompts

DATA = Path(__file__).parents[3] / "shared" / "data"
PROMPTS = ["Write a poem, short; no rhyme", 'Say "café"']


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.txt", "\n\n".join(PROMPTS)),
        ("p.TXT", "\ufeff" + " \r\n".join(PROMPTS)),
        ("stdin", "\n".join(PROMPTS)),
        ("p.csv", "\n".join(["Prompt", *PROMPTS])),
        ("p.csv", 'id,prompt\n1,"Write a poem, short; no rhyme"\n2,"Say ""café"""\n'),
        ("p.tsv", f"id\tprompt\n1\t{PROMPTS[0]}\n2\t{PROMPTS[1]}\n"),
        ("p.txt", f'id\tPrompt\n1\t"{PROMPTS[0]}"\n2\t"Say ""café"""\n'),
        ("stdin", "\n".join(["prompt", *PROMPTS])),
        ("p.txt", f"\ufeff{PROMPTS[0]}\r\n\ufeff{PROMPTS[1]}\r\n\x1a"),
        ("p.json", json.dumps(PROMPTS)),
        ("p.json", json.dumps({"prompts": PROMPTS})),
        ("p.jsonl", "\n".join(map(json.dumps, PROMPTS))),
        ("p.jsonl", "\n".join(json.dumps({"prompt": text, "tags": [1]}) for text in PROMPTS)),
    ],
)
def test_forms_read_alike(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert read_prompts(tmp_path / name) == PROMPTS


def test_workbook(tmp_path):
    book = openpyxl.Workbook()
    for text in ["prompt", *PROMPTS]:
        book.active.append([text])
    book.save(tmp_path / "p.xlsx")
    assert read_prompts(tmp_path / "p.xlsx") == PROMPTS


def test_text_lines_are_never_parsed(tmp_path):
    lines = [
        "Be brief, prompt, kind",
        '{"prompt": "a"}',
        '"unclosed',
        "one\u2028line",
        "again",
        "again",
    ]
    (tmp_path / "p.txt").write_bytes("\n".join(lines).encode())
    assert read_prompts(tmp_path / "p.txt") == lines


def test_json_prompts_keep_their_spaces(tmp_path):
    (tmp_path / "p.json").write_text(json.dumps(["def f():\n    "]))
    assert read_prompts(tmp_path / "p.json") == ["def f():\n    "]


@pytest.mark.parametrize("name", ["p.txt", "p.csv"])
def test_named_encoding(tmp_path, name):
    (tmp_path / name).write_bytes("prompt\nжди\n".encode("cp1251"))
    assert read_prompts(tmp_path / name, encoding="cp1251")[-1] == "жди"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("p.txt", " \n\n", "has no prompts"),
        ("p.csv", "Write a poem\nTell a joke\n", "row 1: no column prompt among 'Write a poem'"),
        ("p.csv", "id,prompt\n1,Write a poem, short\n", "row 2, column 3: 'short'"),
        ("p.json", '[{"prompt": [{"role": "user"}]}]', "row 1, column prompt holds a list"),
    ],
)
def test_mistakes_are_named(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(UsageError, match=message):
        read_prompts(tmp_path / name)


@pytest.mark.skipif(not DATA.exists(), reason="needs ../shared/data")
@pytest.mark.parametrize("name", ["prompts/noveltybench_curated.jsonl", "ifeval/input_data.jsonl"])
def test_published_prompt_sets(name):
    lines = (DATA / name).read_bytes().splitlines()
    assert read_prompts(DATA / name) == [json.loads(line)["prompt"] for line in lines]
