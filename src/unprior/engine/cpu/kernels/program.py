"""Runs a list of kernels on PyTorch's own threads, in one call from Python.

Each thread has a share of every step's tasks, and then takes what the others have left. A step
waits for the tasks before it and not for threads, so one that the system holds up delays little.
"""
# mypy: ignore-errors

import ctypes
import hashlib
import os
import struct
import sys
import threading
from array import array
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from pathlib import Path
from typing import Any

import numba
import torch
from numba import types

from unprior.engine.cpu.kernels.vectors import (
    INT,
    INTEGERS,
    LANES,
    POINTER,
    call_task,
    fetch_add,
    peek,
    unpack,
)
from unprior.errors import UsageError

HEAD = 4  # a step's words before its arguments: its length, kernel, tasks, and whether it waits
SPINS = 4096  # before a waiting thread offers its core to another
_yield = types.ExternalFunction(
    "SwitchToThread" if sys.platform == "win32" else "sched_yield", types.int32()
)
_local = threading.local()
_pool = ThreadPoolExecutor(os.cpu_count())  # it starts no thread until it is used
_compiled: list[Any] = []  # their addresses last as long as they do


class Program:
    """Steps to run in order. Their arguments are whole numbers, addresses among them."""

    def __init__(self) -> None:
        self.threads = torch.get_num_threads()
        self._words = array("q")
        self._kept: list[object] = []
        self.keep = self._kept.append
        """Keep something alive that a step points to, until the step has run."""
        self._steps = self._scratch = 0

    def add(
        self,
        kernel: Callable[..., Any],
        tasks: int,
        *arguments: int,
        scratch: int = 0,
        waits: bool = True,
    ) -> None:
        """Each task gets `scratch` floats. A step that does not wait may run beside the last."""
        self._words.extend((HEAD + len(arguments), _address(kernel), tasks, waits, *arguments))
        self._steps += 1
        if scratch > self._scratch:
            self._scratch = scratch

    def extend(self, other: "Program") -> None:
        """Add the steps of another program, which keeps them."""
        self._words += other._words
        self._steps += other._steps
        self._scratch = max(self._scratch, other._scratch)
        self.keep(other)

    def run(self) -> None:
        """Run the steps that were added since the last run."""
        threads, size = self.threads, -(-self._scratch // LANES) * LANES
        scratch = getattr(_local, "scratch", None)
        if scratch is None or scratch.numel() < threads * size:
            scratch = _local.scratch = torch.zeros(
                threads * size, dtype=torch.float32, device="cpu"
            )
        pitch = self._steps + 16  # so that no two threads' counters share a line of the cache
        words = self._words.buffer_info()[0]
        state = array("q", (words, self._steps, threads, scratch.data_ptr(), size, pitch))
        state.frombytes(bytes(8 * (32 + threads * pitch)))
        _in_parallel()(_address(_work), state.buffer_info()[0], threads, 0)
        del self._words[:], self._kept[:]
        self._steps = 0


def float_bits(value: float) -> int:
    """A float32 as a step's argument."""
    return struct.unpack("i", struct.pack("f", value))[0]


def _work(state):
    step, steps, threads, scratch, size, pitch = unpack(state, "InnFnn")
    arrived, done, claimed = state + 6, state + 22, state + 38
    me = fetch_add(arrived, 1)
    scratch, before = scratch + me * size, 0
    for number in range(steps):
        tasks, spins, finished = step[2], 0, 0
        while step[3] and peek(done) < before:
            spins += 1
            if spins > SPINS:
                _yield()
        for turn in range(threads):
            owner = (me + turn) % threads
            first, end = -(-owner * tasks // threads), -(-(owner + 1) * tasks // threads)
            counter = claimed + (owner * pitch + number)
            while first + peek(counter) < end:
                task = first + fetch_add(counter, 1)
                if task < end:
                    call_task(step[1], task, scratch, step + HEAD)
                    finished += 1
        if finished:
            fetch_add(done, finished)
        step, before = step + step[0], before + tasks


@cache
def _address(function: Callable[..., Any]) -> int:
    """Compile a kernel, or read it from Numba's cache."""
    if numba.config.DISABLE_JIT:
        raise UsageError("the CPU's kernels must be compiled: unset NUMBA_DISABLE_JIT")
    signature = types.void(INTEGERS) if function is _work else types.void(INT, POINTER, INTEGERS)
    # The cache goes by name, and would not notice a change in another file.
    sources = b"".join(file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py")))
    function.__qualname__ = f"{function.__name__}{LANES}_{hashlib.sha256(sources).hexdigest()[:12]}"
    options = {"error_model": "numpy", "_nrt": False}
    try:
        compiled = numba.cfunc(signature, cache=True, **options)(function)
    except RuntimeError:  # no folder can be written
        compiled = numba.cfunc(signature, **options)(function)
    _compiled.append(compiled)
    return compiled.address


@cache
def _in_parallel() -> Callable[[int, int, int, int], None]:
    """OpenMP's call of a function on each of so many threads, or else the same by Python's."""
    if parallel := getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None):
        parallel.argtypes = ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint
        return parallel
    return _on_python_threads


def _on_python_threads(address: int, state: int, threads: int, _: int) -> None:
    work = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address)
    others = [_pool.submit(work, state) for _ in range(threads - 1)]
    try:
        work(state)
    finally:
        wait(others)
