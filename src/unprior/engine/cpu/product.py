"""A linear layer's matrix product, by the CPU's kernels."""

import threading
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple, Self

import numba
import numpy as np
import torch
from torch import Tensor

from unprior.engine.cpu.kernels import matmul, tile
from unprior.engine.cpu.kernels.program import Program
from unprior.engine.cpu.kernels.vectors import HAS_BFLOAT16, LANES

KERNELS = {
    torch.float32: matmul.linear_kernel(tile.FLOAT32),
    torch.bfloat16: matmul.linear_kernel(tile.BFLOAT16),
    torch.int8: matmul.linear_kernel(tile.INT8),
}
# Old processors and some virtual ones cannot widen float16, and LLVM would end the process.
if torch.cpu.get_capabilities().get("f16c", True) and not numba.config.CPU_NAME:  # type: ignore[attr-defined]
    KERNELS[torch.float16] = matmul.linear_kernel(tile.FLOAT16)
NATIVE = matmul.linear_kernel(tile.PAIRS)  # twice as fast
FEW_ROWS = 128  # with more, making the panels on the way costs next to nothing
PACK_AFTER = 16  # products of few rows, which have by then lost about what packing takes
SLICE = 2**20  # weights
LEAST_ROUNDED = 2**21  # weights: a smaller layer gains little from 8 bits


def is_addressable(tensor: Tensor) -> bool:
    """Whether a kernel may read it by its address. A subclass that wraps tensors has none."""
    wraps = tensor._python_dispatch  # type: ignore[attr-defined]
    return tensor.is_cpu and tensor.layout == torch.strided and not wraps


class _Stored(NamedTuple):
    values: Tensor
    packed: bool


class Product:
    """Multiplies float32 rows by a weight [outputs, inputs] of 32, 16 or 8 bits.

    It reads the weight where it lies, until it has had enough small jobs to repay a packed copy.
    Packing changes no result. `int8` rounds a large weight. `bfloat16` lets it round the rows,
    where the processor is the faster for it: then it `rounds`, and a step's rows must be bfloat16.
    """

    def __init__(
        self, weight: Tensor, bias: Tensor | None, *, int8: bool = False, bfloat16: bool = False
    ) -> None:
        self.outputs, self.inputs = weight.shape
        self._bias = (
            None if bias is None else bias.detach().float().expand(self.outputs).contiguous()
        )
        self._scales, self._small_jobs, self._lock = None, 0, threading.Lock()
        values = weight.detach() if weight.dtype in KERNELS else weight.detach().float()
        if int8 and values.numel() >= LEAST_ROUNDED and self.inputs % 4 == 0:
            self._scales = values.abs().amax(1).float().clamp_(min=1e-30).div_(127)
            values = (values / self._scales[:, None]).round_().to(torch.int8)
        elif self.inputs * values.itemsize % 4:
            values = values.float()
        self.rounds = bfloat16 and values.dtype == torch.bfloat16 and HAS_BFLOAT16
        self._stored = _Stored(values.contiguous(), packed=False)
        if self._stored.values.data_ptr() != weight.data_ptr():  # a copy in any case
            self.pack()

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    @property
    def packed(self) -> bool:
        return self._stored.packed

    def pack(self) -> None:
        """Keep the weight as panels, in 16 bits if that loses nothing, and drop the original."""
        with self._lock:
            if not self.packed:
                rows = _narrowest(self._stored.values)
                panels = _fresh(-(-self.outputs // LANES) * LANES, self.inputs, rows.dtype)
                _repack(rows, panels, back=False)
                self._stored = _Stored(panels, packed=True)

    def unpack(self) -> Tensor:
        """The weight in float32, which may be the original's own memory."""
        rows = self._rows(self._stored, 0, self.outputs)
        return rows.float() if self._scales is None else rows * self._scales[:, None]

    def weights_of(self, outputs: Sequence[int]) -> Tensor:
        """The weight's rows for a few outputs, in float32."""
        panels = (self._rows(self._stored, at - at % LANES, at % LANES + 1) for at in outputs)
        rows = torch.stack([panel[-1] for panel in panels]).float()
        return rows if self._scales is None else rows * self._scales[list(outputs), None]

    def multiply_transposed(self, gradient: Tensor) -> Tensor:
        """The gradient of the inputs, from that of the outputs. It widens a slice at a time."""
        stored, rows = self._stored, gradient.reshape(-1, self.outputs).float()
        rows = rows if self._scales is None else rows * self._scales
        total, step = (
            rows.new_zeros(len(rows), self.inputs),
            LANES * -(-SLICE // (LANES * self.inputs)),
        )
        for start in range(0, self.outputs, step):
            weight = self._rows(stored, start, min(step, self.outputs - start))
            total.addmm_(rows[:, start : start + step], weight.float())
        return total.view(*gradient.shape[:-1], self.inputs).to(gradient.dtype)

    def multiply(self, inputs: Tensor) -> Tensor:
        if inputs.shape[-1] != self.inputs or not is_addressable(inputs):
            got = f"a {type(inputs).__name__} {list(inputs.shape)} on {inputs.device}"
            raise ValueError(f"expected plain rows of {self.inputs} on the cpu, got {got}")
        rows = inputs.to(torch.bfloat16 if self.rounds else torch.float32).contiguous()
        outputs = rows.new_empty(*rows.shape[:-1], self.outputs, dtype=torch.float32)
        program = Program()
        if outputs.numel():
            self.add_to(program, rows.data_ptr(), outputs.data_ptr(), rows.numel() // self.inputs)
            program.run()
        return outputs.to(inputs.dtype)

    def add_to(
        self,
        program: Program,
        source: int,
        target: int,
        rows: int,
        *,
        adds: bool = False,
        waits: bool = True,
    ) -> None:
        """Add a step that multiplies the rows at one address, and writes or `adds` to another."""
        if rows < FEW_ROWS and not self._stored.packed:
            self._small_jobs += 1
            if self._small_jobs > PACK_AFTER:
                self.pack()
        values, packed = self._stored
        program.keep(values)  # another thread may pack meanwhile
        program.keep(bias := None if self._bias is None else self._bias.clone())  # it may move
        panels, group = -(-self.outputs // LANES), 1
        # Rows that overflow the cache are read once for several panels.
        if rows >= FEW_ROWS * (8 if self.rounds else 2):
            group = _group(panels, program.threads)
        program.add(
            NATIVE if self.rounds else KERNELS[values.dtype],
            -(-panels // group),
            *(
                source,
                target,
                rows,
                adds,
                group,
                values.data_ptr(),
                packed,
                self.outputs,
                self.inputs,
            ),
            0 if bias is None else bias.data_ptr(),
            0 if self._scales is None else self._scales.data_ptr(),
            scratch=matmul.SCRATCH + tile.TILE_ROWS * LANES,
            waits=waits,
        )

    def _rows(self, stored: _Stored, start: int, count: int) -> Tensor:
        if not 0 <= start <= self.outputs - count:
            raise IndexError(f"there is no output {start + count - 1} among {self.outputs}")
        if not stored.packed:
            return stored.values[start : start + count]
        rows = stored.values.new_empty(count, self.inputs)
        _repack(rows, stored.values[start:], back=True)
        return rows


@cache
def _group(panels: int, threads: int) -> int:
    """The most panels in a task that leave the threads with about equal work."""
    sizes = range(matmul.MOST_PANELS, 1, -1)
    return next((n for n in sizes if -panels % (n * threads) <= panels // 16), 1)


def _repack(rows: Tensor, panels: Tensor, *, back: bool) -> None:
    program, places = Program(), (rows.data_ptr(), panels.data_ptr())
    program.add(
        matmul.repack, -(-len(rows) // LANES), *places, len(rows), rows[0].nbytes // 4, back
    )
    program.run()


def _narrowest(weight: Tensor) -> Tensor:
    """A float32 weight that came from a 16-bit checkpoint, in those bits again."""
    if weight.dtype == torch.float32 and weight.shape[1] % 2 == 0:
        for dtype in (each for each in KERNELS if each.itemsize == 2):
            if all(part.to(dtype).float().equal(part) for part in weight.view(-1).split(2**17)):
                return weight.to(dtype)
    return weight


def _fresh(rows: int, width: int, dtype: torch.dtype) -> Tensor:
    """From NumPy, which asks for huge pages: they are quicker both to fill and to read."""
    size = rows * width * dtype.itemsize
    memory = torch.from_numpy(np.empty(size + 64, dtype=np.uint8))
    return memory[-memory.data_ptr() % 64 :][:size].view(dtype).view(rows, width)
