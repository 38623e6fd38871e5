"""What a case works with: sizes, models, folders and commands."""

import shutil
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import transformers

import unprior
from benchmarks.limit import Shape
from benchmarks.memory import run_measured
from benchmarks.models import PUBLISHED, RANDOM, TOYS, auto_class, write_random
from benchmarks.offline_models import OFFLINE, offline_config, offline_network, offline_tokenizer
from benchmarks.timing import Lap, Rival
from benchmarks.workloads import ROOT

USUAL = "135M"
MADE_MODELS = ROOT / "runs" / "benchmark-models"
UNPRIOR = (sys.executable, "-m", "unprior")


@dataclass(frozen=True)
class Setup:
    """Results count as one run's only if they have the same setup."""

    smoke: bool
    device: str
    model: str
    rounds: int | None


@dataclass(frozen=True)
class Bench:
    setup: Setup
    out: Path
    stack: ExitStack
    """Closed when the case ends."""
    toy: bool
    _kept: dict = field(default_factory=dict)

    def size(self, full, toy):
        return toy if self.toy else full

    def kept(self, key, make: Callable):
        """Made once, and so shared by the warm-up and the rounds."""
        if key not in self._kept:
            self._kept[key] = make()
        return self._kept[key]

    def label(self, model: str = USUAL) -> str:
        if self.setup.smoke and not Path(model).is_absolute():
            return TOYS.get(model, model if model in OFFLINE else "tiny")
        return self.setup.model if model == USUAL else model

    def path(self, model: str = USUAL) -> str:
        """A hub id or a folder."""
        if (name := self.label(model)) not in RANDOM:
            return PUBLISHED.get(name, name)
        write = partial(in_fresh_process, write_random, name, self.setup.device)
        return str(made_once(MADE_MODELS / name, write))

    def model(self, model: str = USUAL, dtype: str | None = None):
        """Packed or compiled, as long use leaves it. Cases that start a process count that."""

        def load():
            if self.label(model) in OFFLINE:
                loaded = unprior.Model(self.plain(model), self.tokenizer(model))
            else:
                loaded = unprior.load(
                    self.path(model), device=self.setup.device, dtype=dtype, pack=True
                )
            loaded.compile()
            return loaded

        return self.kept((model, dtype), load)

    def plain(self, model: str = USUAL, dtype: str | None = None):
        """The same weights in transformers. A peer calls this as it runs, once our peak is read."""

        if (name := self.label(model)) in OFFLINE:  # one copy serves both sides, in its own dtype
            return self.kept(name, partial(offline_network, name, self.setup.device))

        def load():
            kind = auto_class(transformers.AutoConfig.from_pretrained(self.path(model)))
            precision = dtype or ("float32" if self.setup.device == "cpu" else "auto")
            network = kind.from_pretrained(self.path(model), dtype=precision)
            return network.to(self.setup.device).requires_grad_(False)

        return self.kept(("plain", model, dtype), load)

    def tokenizer(self, model: str = USUAL):
        def load():
            if self.label(model) in OFFLINE:
                tokenizer = offline_tokenizer(self.label(model))
            else:
                tokenizer = transformers.AutoTokenizer.from_pretrained(self.path(model))
            tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
            return tokenizer

        return self.kept(("tokenizer", model), load)

    def shape(self, model: str = USUAL, weight_bytes: int | None = None) -> Shape:
        if self.label(model) in OFFLINE:
            return Shape.of(offline_config(self.label(model)), weight_bytes)
        return Shape.of(transformers.AutoConfig.from_pretrained(self.path(model)), weight_bytes)

    def folder(self) -> Path:
        return Path(self.stack.enter_context(tempfile.TemporaryDirectory()))

    def fixture(self, name: str, make: Callable[[Path], object]) -> Path:
        """An input that several cases share, such as a finished run."""
        return made_once(self.out / "inputs" / f"{name}-{Path(self.label()).name}", make)

    def flags(self, model: str = USUAL) -> list[str]:
        return ["-m", self.path(model), "--device", self.setup.device]

    def study_command(self, *arguments) -> Rival:
        """Into a fresh run folder each time."""
        return lambda: command(*UNPRIOR, *arguments, "--out", self.folder())()


def command(*words) -> Rival:
    def lap() -> Lap:
        seconds, peak = run_measured(words)
        return Lap(seconds, peak=peak)

    return lap


def in_fresh_process(job: Callable, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(job, *arguments).result()


def made_once(folder: Path, make: Callable[[Path], object]) -> Path:
    if not folder.exists():
        unfinished = folder.with_name(folder.name + ".unfinished")
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(parents=True)
        make(unfinished)
        unfinished.rename(folder)
    return folder
