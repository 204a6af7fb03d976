"""A file of any supported format, or a folder of Parquet files, as columns with the row numbers that the user sees."""

import io
import json
import re
from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from fsspec.utils import glob_translate

from pipeline import storage
from pipeline.errors import UsageError
from pipeline.manifest import paths, sheets
from pipeline.manifest.columns import key

_FORMATS = "Parquet, CSV, TSV, xlsx, JSON or JSON Lines"


@dataclass
class Table:
    """`rows` and `files` give each row's number and the file that holds it; `errors` is keyed by a row's index."""

    headers: list[str]
    columns: list[Any]
    rows: Sequence[int]
    files: Sequence[str]
    errors: dict[int, str] = field(default_factory=dict)

    def cells(self, position: int) -> Sequence[Any]:
        column = self.columns[position]
        if not isinstance(column, pa.ChunkedArray):
            return list(column)
        if column.type == pa.float32():
            # By way of text 0.3 stays 0.3, and the row's edit keeps its stored name.
            column = column.cast(pa.string()).cast(pa.float64())
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        return list(column.to_pylist())

    def carry(self, positions: dict[str, int], indices: Sequence[int]) -> pa.Table:
        """The named columns at the rows `indices`. It has that many rows even with no columns."""
        picked = pa.array(indices, pa.int64())
        if not positions:
            return pa.table({"": picked}).select([])
        return pa.table({name: _arrow(self.columns[at]).take(picked) for name, at in positions.items()})


def _arrow(column: Any) -> Any:
    if isinstance(column, pa.ChunkedArray):
        return column.cast(pa.string()) if column.type == pa.string_view() else column
    kinds = {type(cell) for cell in column} - {type(None)}
    if kinds in ({bool}, {int}, {float}, {int, float}) and all(abs(cell or 0) < 2**53 for cell in column):
        return pa.array(column)
    texts = (x if x is None or isinstance(x, str) else json.dumps(x, ensure_ascii=False) for x in column)
    # JSON can hold half an emoji, which Arrow refuses.
    return pa.array([text.encode(errors="replace") if text else None for text in texts], pa.string())


def read_table(address: str, known: Set[str]) -> Table:
    """`known` holds the keys of the headers to look for."""
    if parts := _parts(address):
        return _from_parquet({file: (storage.read(file), partitions) for file, partitions in parts.items()})
    data, name = storage.read(address), storage.redact(address).lower()
    if data.startswith(b"PAR1") or name.endswith(".parquet"):
        return _from_parquet({address: (data, {})})
    if name.endswith((".xls", ".ods", ".numbers", ".yaml", ".yml", ".gz", ".zip")) or paths.is_video(name):
        raise UsageError(f"a .{name.rpartition('.')[2]} file can't be read as a table; use {_FORMATS}")
    if data.startswith(b"PK\x03\x04") or name.endswith(".xlsx"):
        return _from_grid(sheets.read_workbook(data, known), known, address)
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"line {line} is not UTF-8 text; save it as UTF-8 (in Excel, CSV UTF-8 or xlsx)") from None
    if name.endswith((".json", ".jsonl", ".ndjson")) or re.match(r'\s*(\[\s*)?\{\s*"', text):
        return _from_json(text, known, address)
    return _from_grid(sheets.read_delimited(text, known), known, address)


def _parts(address: str) -> dict[str, dict[str, str]]:
    """The files of a folder or a glob, each with the `name=value` folders above it. Nothing for a plain file."""
    if storage.is_web(address):
        return {}
    try:
        if storage.info(address)["type"] != "directory":
            return {}
        top, pattern = address, "**/*.parquet"
    except FileNotFoundError:
        if not (glob := re.fullmatch(r"([^*?[]*)/([^/]*[*?[].*)", address)):
            raise
        top, pattern = glob[1], glob[2]

    def walk(below: str) -> list[str]:
        found = []
        for name, is_folder in paths.visible(f"{top}/{below}".rstrip("/")).items():
            # Spark and Delta keep their own files under names like `_temporary`.
            if name.startswith("_"):
                continue
            if not is_folder:
                found.append(below + name)
            elif "**" in pattern or below.count("/") < pattern.count("/"):
                found += walk(f"{below}{name}/")
        return found

    if not (names := list(filter(re.compile(glob_translate(pattern)).match, walk("")))):
        raise UsageError("no Parquet files there; for a folder of videos, build a manifest with `infusion manifest`")
    return {f"{top}/{name}": {k: unquote(v) for k, v in re.findall(r"([^/=]+)=([^/]*)/", name)} for name in names}


def _from_parquet(parts: dict[str, tuple[bytes, dict[str, str]]]) -> Table:
    tables, files = [], []
    for file, (data, partitions) in parts.items():
        try:
            part = pq.ParquetFile(io.BytesIO(data)).read()
        except (pa.ArrowException, OSError) as error:
            which = f"{file} is " if len(parts) > 1 else ""
            raise UsageError(f"{which}not a whole Parquet file: {error}") from None
        for name in (name for name in partitions if name not in part.column_names):
            part = part.append_column(name, pa.array([partitions[name]] * len(part), pa.string()))
        tables.append(part if len(parts) == 1 else part.cast(pa.schema(map(_plain, part.schema))))
        files += [file] * len(part)
    try:
        table = tables[0] if len(tables) == 1 else pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException as error:
        raise UsageError(f"the Parquet files disagree on a column's type: {error}") from None
    table = table.select([at for at, name in enumerate(table.column_names) if not name.startswith("__index_level_")])
    return Table(table.column_names, table.columns, range(1, len(table) + 1), files)


def _plain(column: pa.Field) -> pa.Field:
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    return column.with_type(pa.string() if kind == pa.string_view() else kind)


def _from_grid(grid: sheets.Grid, known: Set[str], address: str) -> Table:
    grid = [[cell.strip() for cell in row] for row in grid]
    if not any(map(any, grid)):
        raise UsageError("the file is empty")
    top = sheets.find_header(grid, known)[1]
    header = grid[top]
    if any(any(map(paths.is_video, row)) and sum(map(bool, row)) > 1 for row in grid[:top] if _is_data(row, header)):
        raise UsageError(f"the header is in row {top + 1}, with videos above it; move it to the top")
    body = {number: row for number, row in enumerate(grid[top + 1 :], top + 2) if _is_data(row, header)}
    # Empty cells past the header are harmless when every row has them. On one row alone they are a split prompt.
    width = max(len(header), min(map(len, body.values()), default=0))
    errors = {
        index: f"{len(row)} cells under {len(header)} headers; put quotes around a cell that holds the separator"
        for index, row in enumerate(body.values())
        if len(row) > width or any(row[len(header) :])
    }
    columns = list(zip_longest(header, *(row[: len(header)] for row in body.values()), fillvalue=""))
    named = [(column[0] or f"column_{at}", column[1:]) for at, column in enumerate(columns, 1) if any(column)]
    return Table([name for name, _ in named], [cells for _, cells in named], list(body), [address] * len(body), errors)


def _is_data(row: list[str], header: list[str]) -> bool:
    """False for a blank row, a repeated header, a comment, and a section title such as `DAVIS Videos:`."""
    filled = [cell for cell in row if cell]
    if not filled or (len(filled) == 1 and filled[0].endswith(":")):
        return False
    if row[0].startswith("# ") and not any(map(paths.is_video, row[1:])):
        return False
    return [filled[0].lstrip("\ufeff"), *filled[1:]] != [cell for cell in header if cell]


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(pairs)) < len(pairs):
        raise UsageError(f"the key {Counter(name for name, _ in pairs).most_common(1)[0][0]!r} is twice in one object")
    return record


def _from_json(text: str, known: Set[str], address: str) -> Table:
    """One document, or one object after another as in JSON Lines, where a row's number is its line."""
    decode, space = json.JSONDecoder(object_pairs_hook=_unique).raw_decode, re.compile(r"\s*")
    records, lines, line, start, end = [], [], 1, 0, 0
    while (gap := space.match(text, end)) and gap.end() < len(text):
        line, start = line + text.count("\n", start, gap.end()), gap.end()
        try:
            record, end = decode(text, start)
        except json.JSONDecodeError as error:
            raise UsageError(f"line {error.lineno} is not valid JSON: {error.msg}") from None
        records.append(record)
        lines.append(line)
    if len(records) == 1:
        records = _records(records[0], known)
        lines = list(range(1, len(records) + 1))
    if not records:
        raise UsageError("there are no rows")
    errors = {at: "the row is not a JSON object" for at, record in enumerate(records) if not isinstance(record, dict)}
    records = [{} if at in errors else record for at, record in enumerate(records)]
    headers = list(dict.fromkeys(name for record in records for name in record))
    columns = [[record.get(name) for record in records] for name in headers]
    return Table(headers, columns, lines, [address] * len(records), errors)


def _records(document: Any, known: Set[str]) -> list[Any]:
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    values = list(document.values())
    lists = [value for value in values if isinstance(value, list) and value and isinstance(value[0], dict)]
    if len(lists) == 1 and all(key(name) not in known or value is lists[0] for name, value in document.items()):
        return lists[0]
    if values and all(isinstance(value, list) and len(value) == len(values[0]) for value in values):
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    if not all(isinstance(value, dict) for value in values):
        return [document]
    # pandas writes column, then index, then value.
    if all(index.isdigit() for value in values for index in value):
        indices = dict.fromkeys(index for value in values for index in value)
        return [{name: value.get(index) for name, value in document.items()} for index in indices]
    return [{"key": name} | value for name, value in document.items()]
