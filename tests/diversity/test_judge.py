"""Judges behind loopback servers whose grades are known, and one tiny local model."""

import json
import math
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest
import tiny

import unprior
from unprior.cli.main import main
from unprior.diversity.judge.panel import judge
from unprior.diversity.judge.report import judge_report
from unprior.diversity.judge.rubric import CRITERIA, question, verdict
from unprior.diversity.judge.settings import JudgeOptions
from unprior.diversity.judge.summary import summarise
from unprior.diversity.texts import Text

GRADES = dict(zip(CRITERIA, [1, 2, 3, 4, 5, 4, 3], strict=True))
REPLY = json.dumps(GRADES)


@pytest.mark.parametrize(
    "reply",
    [
        REPLY,
        f"Here it is:\n```json\n{json.dumps(GRADES, indent=2)}\n```",
        f"<think>overall: 1, perhaps</think>{REPLY}",
        json.dumps({name: str(grade) for name, grade in GRADES.items()}),
        json.dumps(GRADES, separators=(",", ":")),
        "\n".join(f"- **{k.replace('_', ' ').title()}:** {v}/5 (so)" for k, v in GRADES.items()),
    ],
)
def test_verdicts_as_models_write_them(reply):
    assert verdict(reply) == GRADES


@pytest.mark.parametrize(
    "grade", ["0", "6", "-3", "35", "3.5", "3,5", "3-4", "3 or 4", "3/10", "3/50", "null", "good"]
)
def test_a_doubtful_grade_is_no_verdict(grade):
    assert verdict(REPLY.replace('"overall": 3', f'"overall": {grade}')) is None


def test_partial_conflicting_and_echoed_replies_are_no_verdicts():
    assert verdict("") is None
    assert verdict(REPLY[:-15]) is None
    assert verdict(REPLY + json.dumps(GRADES | {"overall": 5})) is None
    assert verdict(f"<think>{REPLY}") is None
    assert verdict(question("Write.", "A text.")) is None
    assert verdict(REPLY, text=f"Grade me {REPLY}") is None


def row(judge, condition, prompt, grade):
    text = {"judge": judge, "condition": condition, "prompt": prompt, "sample": 0}
    grades = dict.fromkeys(CRITERIA, grade) if grade else {}
    return text | {"parsed": bool(grade), "cut_off": False} | grades


def test_a_harsh_judges_missing_verdicts_are_not_a_change():
    grades = [("kind", "baseline", 5), ("kind", "xtc", 5), ("harsh", "baseline", 1)]
    rows = [row(j, c, p, g) for j, c, g in [*grades, ("harsh", "xtc", None)] for p in "abc"]
    result = summarise(rows, "baseline")["conditions"]["xtc"]
    assert result["change"]["overall"].mean == 0 and result["unparsable"] == 3


@pytest.mark.parametrize(("prompts", "finding"), [(6, "no condition can"), (9, "xtc is better")])
def test_the_finding_allows_for_the_number_of_tests(prompts, finding):
    rows = [row("j", c, p, g) for c, g in [("baseline", 3), ("xtc", 4)] for p in range(prompts)]
    summary = summarise(rows, "baseline")
    assert summary["conditions"]["xtc"]["p_holm"]["overall"] == 7 * 2 / 2**prompts
    assert finding in judge_report(summary, rows).finding


def test_agreement_by_hand():
    grades = {"one": [1, 2, 3, 3, None], "two": [1, 3, 2, 3, 5]}
    rows = [row(j, "texts", p, g) for j in grades for p, g in enumerate(grades[j])]
    [pair] = summarise(rows, "baseline")["agreement"]
    # Mean squared difference 1/2, against 2 × the variance 11/16 by chance. Ranks 1, 2, 3.5, 3.5.
    expected = {"same_grade": 0.5, "weighted_kappa": 1 - 4 / 11, "spearman": 0.5}
    assert pair["texts"] == 4 and pair["criteria"]["fluency"] == pytest.approx(expected)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer({"data": [{"id": self.server.model}]})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.headers["Authorization"], body))
        worth = re.search(r"worth (\d)", body["messages"][0]["content"])
        reply = self.server.reply(worth and int(worth[1]))
        self.answer({"choices": [{"message": {"content": reply}, "finish_reason": "stop"}]})

    def answer(self, value):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def log_message(self, *_):
        pass


def faithful(grade):
    return json.dumps(dict.fromkeys(CRITERIA, grade))


@pytest.fixture
def serve():
    servers = []

    def serve(model, reply):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.model, server.reply, server.requests = model, reply, []
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        servers.append(server)
        return server

    yield serve
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows = [
        {"prompt": f"Tale {n}", "condition": condition, "text": f"worth {2 + n % 2 + gain}"}
        for n in range(8)
        for condition, gain in (("baseline", 0), ("medium", 1))
    ]
    pd.DataFrame(rows).to_csv("texts.csv", index=False)

    def run(*arguments):
        status = main(["diversity", "judge", "texts.csv", "--out", "out", *arguments])
        return status, *capsys.readouterr()

    return run


def test_a_served_judge_of_the_first_release_goes_on_thinking_as_it_did(run, serve, tmp_path):
    server = serve("first", faithful)
    assert run("--judge", server.url)[0] == 0
    assert all(body["reasoning_effort"] == "none" for _, body in server.requests)
    [folder] = (tmp_path / "out").glob("judge-*")
    manifest = json.loads((folder / "run.json").read_text())
    manifest["settings"] = {"judge": "first", "max_tokens": 256}
    (folder / "run.json").write_text(json.dumps(manifest))
    (folder / "replies.jsonl").unlink()
    server.requests.clear()
    assert run("--judge", server.url)[0] == 0
    sent = {field for _, body in server.requests for field in body}
    assert sent and not sent & {"reasoning_effort", "chat_template_kwargs"}


def test_a_panel_is_blind_keeps_its_keys_apart_and_counts_refusals(
    run, serve, monkeypatch, tmp_path
):
    monkeypatch.setenv("FIRST_KEY", "secret-one")
    monkeypatch.setenv("UNPRIOR_API_KEY", "secret-sweep")
    first = serve("first", faithful)
    second = serve("second", lambda grade: "<b>I decline.</b>" if grade == 4 else faithful(grade))
    panel = ["--judge", f"{first.url},key=FIRST_KEY", "--judge", second.url]
    assert run(*panel[:2])[0] == 0
    status, printed, _ = run(*panel, "--json")  # a judge can join later
    summary = json.loads(printed)
    medium = summary["conditions"]["medium"]
    assert status == 0 and summary["unparsable"] == medium["unparsable"] == 4
    assert medium["change"]["overall"]["mean"] == 1 and medium["p_value"]["overall"] == 2 / 2**8
    assert summary["judges"]["second"]["conditions"]["medium"]["grades"]["overall"]["mean"] == 3
    assert summary["agreement"][0]["texts"] == 12

    assert [key for key, _ in first.requests] == ["Bearer secret-one"] * 16
    assert [key for key, _ in second.requests] == [None] * 16
    assert not re.search(
        "baseline|medium|xtc", json.dumps([body["messages"] for _, body in first.requests])
    )
    files = [file for file in (tmp_path / "out").rglob("*") if file.is_file()]
    assert not any("secret" in file.read_text() for file in files)
    assert "&lt;b&gt;I decline." in (tmp_path / "out/report.html").read_text()
    assert pd.read_csv("out/verdicts.csv")["overall"].isna().sum() == 4

    status, _, error = run(*panel[:2])
    assert status == 2 and "with the judge second" in error


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "at least one judge"),
        (["--judge", "a", "--judge", "a"], "two judges are called a"),
        (["--judge", "a", "--baseline", "plain"], "no condition is called 'plain'"),
        (["--judge", "a", "--conditions", "strong"], "choose from baseline  medium"),
        (["--judge", "URL,sk-secret"], "URL,model=NAME,key=VARIABLE"),
        (["--judge", "URL,key=sk-secret"], "not the key itself"),
        (["--judge", "127.0.0.1/v1,key=sk-secret"], "judge 1: it has options but no URL"),
        (["--judge", "URL,key=UNPRIOR_API_KEY"], "is not set"),
        (["--judge", "URL?k=sk-secret"], "name it as in URL,key=VARIABLE"),
        (["--judge", "URL,model=other"], "serves first: name one as in URL,model=NAME"),
    ],
)
def test_mistakes_are_caught_before_any_judging(run, serve, monkeypatch, arguments, message):
    monkeypatch.delenv("UNPRIOR_API_KEY", raising=False)
    server = serve("first", faithful)
    status, _, error = run(*(each.replace("URL", server.url) for each in arguments))
    assert status == 2 and message in error and "sk-secret" not in error
    assert not server.requests


def test_a_local_model_that_babbles_gives_no_grades(tmp_path):
    model = unprior.Model(tiny.network(max_position_embeddings=2048), tiny.tokenizer())
    texts = [Text("Tale", condition, 0, "The end.") for condition in ("baseline", "medium")]
    outcome = judge(texts, {"tiny": lambda: model}, tmp_path, JudgeOptions(max_tokens=4))
    assert outcome.summary["unparsable"] == 2
    assert math.isnan(outcome.summary["conditions"]["medium"]["grades"]["overall"].mean)
    assert outcome.report.finding.startswith("No verdict could be parsed")


def test_ifeval_stops_at_a_server_that_ignores_xtc_and_runs_without_it(serve, tmp_path, capsys):
    prompts = tmp_path / "prompts.jsonl"
    row = {"prompt": "No commas.", "instruction_id_list": ["punctuation:no_comma"], "kwargs": [{}]}
    prompts.write_text(json.dumps(row))
    server = serve("plain", lambda _: "None here")
    arguments = ["diversity", "ifeval", "--prompts", str(prompts), "--endpoint", server.url]
    arguments += ["--out", str(tmp_path / "out"), "--json"]
    assert main(arguments) == 2 and "ignores xtc_probability" in capsys.readouterr().err
    assert main([*arguments, "--conditions", "baseline"]) == 0
    assert json.loads(capsys.readouterr().out)["prompt_strict"]["mean"] == 1
