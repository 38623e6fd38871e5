"""Runs commands in forks of one warm process, and lets real faults strike them."""

import gc
import os
import resource
import signal
import sys
from dataclasses import dataclass
from multiprocessing import RawValue
from pathlib import Path

OUT = Path("out")
ROOM = 10  # bytes that a full disk still takes, so that a write is torn
_tasks = RawValue("i")  # shared with the forks, which may be killed


@dataclass
class Outcome:
    status: int
    errors: str
    tasks: int
    """How many it set out to do."""
    rival: "Outcome | None" = None


def start(home):
    """No threads and no GPU, which a fork would not inherit."""
    os.environ.update(OMP_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false", CUDA_VISIBLE_DEVICES="")
    gc.disable()  # in a fork, it would copy every page that it walks
    os.chdir(home)
    sys.stdout = Path(os.devnull).open("w")  # noqa: SIM115

    from unprior.runs import folder, statistics

    statistics.RESAMPLES = 50
    perform = folder.perform

    def watched(model, tasks, *rest):
        _tasks.value += len(tasks)
        for made in perform(model, tasks, *rest):
            sys.audit("row")
            yield made

    folder.perform = watched


def plainly(arguments):
    """In this process, which keeps what the command imports for later forks."""
    from unprior.cli.main import main

    gc.freeze()  # training asks for full collections
    _tasks.value = 0
    return Outcome(main(arguments), "", _tasks.value)


def forked(arguments, fault=None, moment=None):
    """A process that `freeze` stops gets a rival on the same folder, and is then killed."""
    reading, writing = os.pipe()
    if not (process := os.fork()):
        status = 1
        try:
            os.dup2(writing, 2)
            sys.stderr = os.fdopen(2, "w", buffering=1)
            if fault:
                _strike(fault, moment)
            status = plainly(arguments).status
        except BaseException:
            sys.excepthook(*sys.exc_info())
        finally:
            os._exit(status)
    os.close(writing)
    _, status = os.waitpid(process, os.WUNTRACED if fault is freeze else 0)
    tasks, rival = _tasks.value, None
    if os.WIFSTOPPED(status):
        try:
            rival = forked(arguments)
        finally:
            os.kill(process, signal.SIGKILL)
            _, status = os.waitpid(process, 0)
    with os.fdopen(reading) as errors:
        return Outcome(os.waitstatus_to_exitcode(status), errors.read(), tasks, rival)


def _strike(fault, moment):
    seen = {"rows": 0, "struck": False}

    def hook(event, details):
        if event in ("row", "open", "os.rename") and not seen["struck"]:
            seen["rows"] += event == "row"
            name = str(details[0]) if details else ""
            if moment(event, name, seen["rows"]):
                seen["struck"] = True
                fault(event)

    sys.addaudithook(hook)


def first_write(event, name, rows):
    return event == "open" and name.endswith(".partial")


def midway(event, name, rows):
    """With one new row stored and another in hand, or else at the next file of results."""
    return rows == 2 or (first_write(event, name, rows) and "run.json" not in name)


def last_rename(event, name, rows):
    last = (OUT / "summary.json.partial", OUT / "for-raters" / "mturk.html.partial")
    return event == "os.rename" and Path(name) in last


def interrupt(event):
    signal.raise_signal(signal.SIGINT)


def kill(event):
    signal.raise_signal(signal.SIGKILL)


def freeze(event):
    signal.raise_signal(signal.SIGSTOP)


def fill_disk(event):
    """The system refuses to let a file grow, as it does on a full disk."""
    rows = sorted(OUT.rglob("*.jsonl"), key=os.path.getmtime)
    size = rows[-1].stat().st_size if event == "row" else 0
    resource.setrlimit(resource.RLIMIT_FSIZE, (size + ROOM, size + ROOM))


def fill_output(event):
    os.dup2(os.open("/dev/full", os.O_WRONLY), sys.stdout.fileno())
