"""Installs unprior as a user would, outside the checkout, and runs it: check.py [STEP ...]

The steps run in the order given, and by default all do. `wheel` comes first, since the others use
its environment or a copy. `--folder DIR` keeps that, so that later calls can name other steps.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import time
import tomllib
import urllib.request
import venv
from contextlib import contextmanager
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GENERATE = f"generate 'Name a ship.' -m {MODEL} -n 2 --max-tokens 8"
TRAIN = "distill train lessons.csv --epochs 1 --lora 2"
SERVE = f"serve -m {MODEL} --port 0"
WRITE_PARQUET = "import pandas; pandas.read_csv('texts.csv').to_parquet('texts.parquet')"
WRITE_ADAPTER = f"""
import peft, transformers
base = transformers.AutoModelForCausalLM.from_pretrained({MODEL!r})
peft.get_peft_model(base, peft.LoraConfig(r=2, task_type="CAUSAL_LM")).save_pretrained("lora")
"""
FILES = {
    "texts.csv": "prompt,text\nsea,The sea is calm tonight.\nsea,Grey waves break on the rocks.\n",
    "prompts.parquet": "PAR1",
    "adapter/adapter_config.json": json.dumps({"base_model_name_or_path": MODEL}),
    "lessons.csv": "question,answer,rationale\nIs ice cold?,yes,Ice is frozen water.\n",
}


class Environment:
    def __init__(self, folder, name):
        self.folder, self.path = folder, folder / name
        self.python = self.path / "bin" / "python"

    def start(self, *command, **options):
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        return subprocess.Popen(command, cwd=self.folder, env=variables, text=True, **options)

    def run(self, *command, status=0):
        process = self.start(*command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        output = process.communicate()[0]
        assert process.returncode == status, f"{command} gave {process.returncode}:\n{output}"
        return output

    def pip(self, *arguments):
        return self.run(self.python, "-m", "pip", *arguments)

    def install(self, target):
        self.pip("install", "--no-compile", "--constraint", CHECKOUT / "constraints.txt", target)
        self.pip("check")

    def command(self, line):
        """A copy's scripts still start the first environment's Python, unless it is named."""
        return self.python, self.path / "bin" / "unprior", *shlex.split(line)

    def unprior(self, line, status=0):
        return self.run(*self.command(line), status=status)

    def study(self, line):
        with tempfile.TemporaryDirectory(dir=self.folder) as out:
            self.unprior(f"{line} --out {shlex.quote(out)}")
            assert (Path(out) / "report.html").stat().st_size

    @contextmanager
    def copy(self):
        """Of hard links, which pip replaces and never writes into."""
        with tempfile.TemporaryDirectory(dir=self.folder) as name:
            shutil.copytree(self.path, name, True, copy_function=os.link, dirs_exist_ok=True)
            yield Environment(self.folder, name)

    @contextmanager
    def with_extra(self, extra):
        with self.copy() as copy:
            copy.install(f"unprior[{extra}]")  # as the message for a missing extra advises
            yield copy


def wheel(base):
    venv.create(base.path, clear=True, symlinks=True, with_pip=True)
    base.pip("wheel", "--no-deps", "--wheel-dir", base.folder, CHECKOUT)
    base.install(max(base.folder.glob("*.whl"), key=os.path.getmtime))


def generate(base):
    assert "stroop" in base.run(base.path / "bin" / "unprior", "--help")
    assert base.unprior(GENERATE).strip()


def git(base):
    """Installs what is committed, beside the wheel's dependencies."""
    with base.copy() as copy:
        copy.pip("uninstall", "--yes", "unprior")
        copy.install(f"git+{CHECKOUT.as_uri()}")
        assert copy.unprior(GENERATE).strip()
        copy.study(f"stroop measure -m {MODEL} --per-family 1")


def stroop(base):
    base.study(f"stroop measure -m {MODEL} --per-family 1")
    base.study(f"audit example --only-term Runner --only-term Menu -m {MODEL}")


def patch(base):
    base.study(f"stroop patch -m {MODEL} --per-family 1 --from-layer 28")


def sweep(base):
    sizes = "-n 2 --max-tokens 4 --task-samples 1 --task-tokens 4 --confirm-samples 1"
    base.study(f"diversity sweep -m {MODEL} --conditions medium --no-embedding {sizes}")


def scott(base):
    sizes = "--limit 10 --max-tokens 6 --epochs 1"
    base.study(f"distill run tickets -m {MODEL} {sizes}")


def missing_extras(base):
    (base.folder / "empty.gguf").touch()
    for extra, line in {
        "distill": TRAIN,
        "diversity": "diversity measure texts.csv --embedding",
        "gguf": "generate Hello -m empty.gguf",
        "parquet": "generate --prompts prompts.parquet",
        "peft": "generate Hello -m adapter",
        "ray": f"stroop measure -m {MODEL} --ray local",
        "serve": SERVE,
    }.items():
        last = base.unprior(line, status=2).splitlines()[-1]
        assert re.search(rf"pip install .*\[{extra}\]", last), last


def distill(base):
    with base.with_extra("distill") as copy:
        copy.run(copy.python, "-c", "import datasets")
        copy.study(TRAIN)


def diversity(base):
    with base.with_extra("diversity") as copy:
        copy.run(copy.python, "-c", "import datasets, langdetect, lm_eval, nltk, openai")
        copy.study("diversity measure texts.csv --embedding")


def gguf(base):
    with base.with_extra("gguf") as copy:
        copy.run(copy.python, CHECKOUT / "benchmarks" / "write_gguf.py", MODEL, "model.gguf")
        assert copy.unprior(GENERATE.replace(MODEL, "model.gguf")).strip()
        (base.folder / "model.gguf").unlink()


def parquet(base):
    with base.with_extra("parquet") as copy:
        copy.run(copy.python, "-c", WRITE_PARQUET)
        copy.study("diversity measure texts.parquet")


def peft(base):
    with base.with_extra("peft") as copy:
        copy.run(copy.python, "-c", WRITE_ADAPTER)
        assert copy.unprior(GENERATE.replace(MODEL, "lora")).strip()


def ray(base):
    with base.with_extra("ray") as copy:
        copy.run(copy.python, "-c", "import ray")


def serve(base):
    with base.with_extra("serve") as copy:
        server = copy.start(*copy.command(SERVE), stderr=subprocess.PIPE)
        try:
            urls = (url for line in server.stderr for url in re.findall(r"http://\S+/v1", line))
            body = json.dumps({"model": MODEL, "prompt": "The sea", "max_tokens": 4}).encode()
            headers = {"Content-Type": "application/json"}
            request = urllib.request.Request(f"{next(urls)}/completions", body, headers)
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            assert json.load(direct.open(request, timeout=120))["choices"]
        finally:
            server.terminate()
            server.communicate()


EXTRAS = [distill, diversity, gguf, parquet, peft, ray, serve]
STEPS = {
    step.__name__: step
    for step in [wheel, generate, git, stroop, patch, sweep, scott, missing_extras, *EXTRAS]
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="*", metavar="STEP", help=", ".join(STEPS))
    parser.add_argument("--folder", type=Path)
    arguments = parser.parse_args()
    if unknown := set(arguments.steps) - STEPS.keys():
        parser.error(f"unknown step {unknown.pop()}: choose from {', '.join(STEPS)}")
    assert PROJECT["optional-dependencies"].keys() - {"dev"} == {x.__name__ for x in EXTRAS}

    with tempfile.TemporaryDirectory() as temporary:
        folder = (arguments.folder or Path(temporary)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in FILES.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text)
        for name in arguments.steps or STEPS:
            start = time.monotonic()
            STEPS[name](Environment(folder, "base"))
            print(f"{name}: passed in {time.monotonic() - start:.0f} s", flush=True)


if __name__ == "__main__":
    main()
