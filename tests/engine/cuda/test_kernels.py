"""The plan and the kernels, apart from any model."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tiny
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from unprior.engine.cuda import plan
from unprior.engine.cuda.check import check_kernels
from unprior.engine.cuda.layers import UNLIMITED, AttentionLayer
from unprior.engine.runners.base import Context
from unprior.engine.tree.runner import TreeRunner

pytestmark = pytest.mark.usefixtures("device")


def passes_of(rows, steps):
    """The queries of each pass that reads `rows`, with the slot table."""
    runner, passes = TreeRunner(tiny.pair()[0]), []
    runner._forward = lambda queries, kept: passes.append(queries) or torch.empty(len(kept), 1)
    contexts = [Context(row) for row in rows]
    for context in contexts:
        runner.open(context)
    list(runner.run(contexts))
    yield passes.pop(), runner._table.slots
    for _ in range(steps):
        for number, context in enumerate(contexts):
            context.tokens.append(100 + number)
        list(runner.run(contexts))
        yield passes.pop(), runner._table.slots


pieces = st.lists(st.sampled_from([[1] * 5, [2] * 21, [3], [4] * 7]), min_size=1, max_size=4)


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(pieces, min_size=1, max_size=6), st.sampled_from([1, 4, 16]))
def test_a_query_s_parts_cover_each_of_its_ancestors_once(rows, tile):
    planned = None
    for queries, table in passes_of([[t for piece in row for t in piece] for row in rows], 4):
        if planned is None or not plan.still_fits(planned, queries):
            planned, work = queries, plan.plan_work(queries, tile, heads=1)
        parts = {}
        for offset, low, high, first, end, level in work.items.tolist():
            assert 0 < end - first <= tile
            for token in range(first, end):
                assert (token, level) not in parts
                high_here = min(high, queries.positions[token] + 1)
                parts[token, level] = table[offset + low : offset + high_here].tolist()
        assert len(parts) == work.first_parts[-1]
        for token, offset in enumerate(queries.offsets.repeat(queries.counts)):
            levels = range(work.first_parts[token + 1] - work.first_parts[token])
            path = table[offset : offset + queries.positions[token] + 1].tolist()
            assert [slot for level in levels for slot in parts[token, level]] == path


def test_keys_that_rows_share_are_read_once():
    rows = [[1] * 100 + [2 + row // 4] * 40 + [9 + row] for row in range(16)]
    _, (queries, _) = passes_of(rows, 1)
    items = plan.plan_work(queries, tile=16, heads=1).items
    assert np.sum(items[:, 2].clip(max=len(rows[0])) - items[:, 1]) == 100 + 4 * 40 + 16 * 2


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize(
    "changes", [{}, {"window": 99, "has_sinks": True}, {"chunk": 99, "cap": 2.0, "value_size": 24}]
)
def test_each_precision_agrees_with_plain_attention(device, dtype, changes):
    if (device, dtype) == ("cpu", torch.bfloat16):
        pytest.skip("the interpreter has no arithmetic in bfloat16")
    sizes = 2, 3, 40, 40, dtype, torch.device(device), 0.2, 0.0, False, UNLIMITED, UNLIMITED
    check_kernels(AttentionLayer(*sizes)._replace(**changes), tiles=[5])


def test_the_kernels_compile_for_three_generations_and_fit_a_consumer_card():
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    command = [sys.executable, Path(__file__).with_name("compile_offline.py")]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    builds = [json.loads(line) for line in done.stdout.splitlines()]
    assert {(build["kernel"], build["card"]) for build in builds} == {
        (kernel, card) for kernel in ("write", "attend", "merge") for card in (80, 89, 90)
    }
    assert max(build["shared"] for build in builds if build["card"] < 90) <= 99 * 1024
    assert max(build["shared"] for build in builds) <= 227 * 1024
