"""Rows from a Parquet file."""

from pathlib import Path

from unprior.errors import UsageError
from unprior.extras import require
from unprior.inputs.files import MAX_BYTES, check_rows
from unprior.inputs.tables.columns import Columns
from unprior.inputs.tables.memory import memory_rows
from unprior.inputs.tables.row import Row

MAX_UNPACKED = 10 * MAX_BYTES
_MAGIC = b"PAR1"


def is_parquet(data: bytes, path: Path) -> bool:
    return path.suffix.lower() == ".parquet" or (data.startswith(_MAGIC) and data.endswith(_MAGIC))


def parquet_rows(data: bytes, path: Path, columns: Columns) -> list[Row]:
    """Read a Parquet file. Only the columns asked for are unpacked, so pictures cost nothing."""
    arrow, parquet = require("pyarrow", "parquet"), require("pyarrow.parquet", "parquet")
    try:
        file = parquet.ParquetFile(arrow.BufferReader(data))
        check_rows(file.metadata.num_rows, path)
        header = file.schema_arrow.names
        if not columns.is_header(header):
            raise columns.no_header_error(path, [(str(path), header)])
        wanted = [header[index] for index in columns.locate(header, str(path)).values()]
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        stored = _checked_size(sum(group.total_byte_size for group in groups), path)
        # A text that is stored once can fill every row, so the batches are sized for that.
        batches, size = [], 0
        for batch in file.iter_batches(MAX_UNPACKED // max(stored, 10**5), columns=wanted):
            size = _checked_size(size + batch.nbytes, path)
            batches.append(batch)
        records = [record for batch in batches for record in batch.to_pylist()]
    except (arrow.ArrowException, OSError, UnicodeError) as error:
        cause = " ".join(str(error).split())
        raise UsageError(f"{path} is not readable Parquet ({cause}); save it again") from None
    return memory_rows(records, str(path), columns)


def _checked_size(size: int, path: Path) -> int:
    if size > MAX_UNPACKED:
        raise UsageError(f"{path} unpacks to over {MAX_UNPACKED // 10**9} GB; split the file")
    return size
