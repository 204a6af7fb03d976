"""The driver's view of an output folder. An index and a few listings stand in for a request for every row."""

import io
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline import storage
from pipeline.results import write_batches
from pipeline.stages.store import Record, Store, encode
from pipeline.stages.unit import STAGES, Unit

MEDIA = ("sources", "edits", "masks")
INDEX = pa.schema({"key": pa.large_string(), "record": pa.large_binary()})
BATCH = 4096


class Catalog(Store):
    """The index only copies records. Without it, or with a damaged one, planning is slower and no less right."""

    def __init__(self, out: str) -> None:
        super().__init__(out)
        # Listings come first, so that the index can reuse the memory that their full entries take.
        self.sizes = {
            f"{folder}/{name}": entry["size"]
            for folder in MEDIA
            for name, entry in storage.list_folder(f"{out}/{folder}").items()
        }
        self.index: dict[str, Record] = {}
        """Rows share these records, and change none."""
        with suppress(OSError, ValueError, pa.ArrowException):
            self.index.update(_read_index(f"{out}/records/index.parquet"))
        self.unindexed: set[str] | None = set()
        """Keys that are worth a request; None for any."""

    def expect_misses(self, count: int) -> None:
        """Allow requests for what the index lacks. Where many would find nothing, listing the records is cheaper."""
        self.unindexed = None
        if count > max(200, len(self.index) // 30):
            listings = (storage.list_folder(f"{self.out}/records/{stage}") for stage in STAGES)
            self.unindexed = {name.removesuffix(".json") for names in listings for name in names}

    def record(self, stage: str, key: str) -> Record | None:
        if key in self.index and self._is_whole(self.index[key]):
            return self.index[key]
        return super().record(stage, key) if self.unindexed is None or key in self.unindexed else None

    def save(self, units: Iterable[Unit]) -> None:
        """Errors stay out of the index, since a retry can replace them."""
        known, changed = self.index, False
        for row in (row for unit in units for row in unit.rows):
            for stage, record in row.records.items():
                if "error" not in record and known.get(row.keys[stage]) != record:
                    known[row.keys[stage]], changed = record, True
        if changed:
            write_batches(_index_batches(known), INDEX, f"{self.out}/records/index.parquet")

    def _size(self, path: str) -> Any:
        return self.sizes.get(path)


def _index_batches(index: dict[str, Record]) -> Iterator[pa.RecordBatch]:
    entries = iter(index.items())
    while batch := dict(islice(entries, BATCH)):
        yield pa.record_batch([list(batch), list(map(encode, batch.values()))], INDEX)


def _read_index(address: str) -> Iterator[tuple[str, Record]]:
    stored = pq.ParquetFile(io.BytesIO(storage.read(address)), page_checksum_verification=True)
    for batch in stored.iter_batches(BATCH, use_threads=False):
        keys, records = batch.to_pydict().values()
        # Records that are parsed in one call share their field names, which are otherwise half their size.
        yield from zip(keys, json.loads(b"[%b]" % b",".join(records)), strict=True)
