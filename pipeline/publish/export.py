"""A run's kept edits as a dataset that training code loads as it is."""

import io
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, Literal

import pyarrow.parquet as pq

from pipeline import storage
from pipeline.errors import InfusionError, UsageError
from pipeline.publish import formats, samples
from pipeline.publish.card import dataset_card
from pipeline.publish.formats import Content
from pipeline.publish.ledger import Ledger
from pipeline.publish.selection import Thresholds, select
from pipeline.publish.summary import tally
from pipeline.results import last_run, read_results, write_table
from pipeline.run.tasks import map_tasks

Task = list[tuple[str, Content]]
Mapper = Callable[[Callable[[Task], Any], list[Task]], Iterable[Any]]

CARD, VERDICTS = "README.md", "verdicts.parquet"
# Small files share a task, which would otherwise cost more than the copy.
TASK_FILES, TASK_BYTES = 64, 256 << 20


def _tasks(files: dict[str, Content]) -> Iterator[Task]:
    task: Task = []
    for item in files.items():
        task.append(item)
        if len(task) == TASK_FILES or sum(content.size for _, content in task) >= TASK_BYTES:
            yield task
            task = []
    if task:
        yield task


def _write(destination: str, task: Task) -> list[str]:
    """What went wrong is returned, so that one bad video does not undo the other tasks' work."""
    errors = []
    for path, content in task:
        try:
            with storage.scratch() as folder:
                storage.upload(content.fetch(folder), f"{destination}/{path}")
        except (InfusionError, OSError) as error:
            errors.append(storage.redact(f"{path}: {error}"))
    return errors


def export(
    out: str,
    destination: str,
    format: Literal["videofolder", "webdataset"],
    thresholds: Thresholds = Thresholds(),  # noqa: B008
    audio: bool = False,
    *,
    validation: float = 0.05,
    test: float = 0.05,
    shard_bytes: int = 1 << 30,
    map_tasks: Mapper = map_tasks,
) -> dict[str, int]:
    """Brings `destination` up to date with the results in `out`, and returns the rows in each split.

    `validation` and `test` are shares of the source videos.
    """
    if format not in ("videofolder", "webdataset"):
        raise UsageError(f"there is no format {format!r}; use videofolder or webdataset")
    if not (validation >= 0 and test >= 0 and validation + test <= 1):
        raise UsageError("the validation and test shares must be 0 or more, and add up to 1 at most")
    out, destination = storage.absolute(out), storage.absolute(destination)

    verdicts = samples.place(select(read_results(out), thresholds), validation, test)
    splits = samples.gather(out, verdicts, audio)
    layout = formats.videofolder(splits) if format == "videofolder" else formats.webdataset(splits, shard_bytes)
    counts = dict.fromkeys(samples.SPLITS, 0) | {split.name: len(split.pairs) for split in splits}
    shares = {"train": 1 - validation - test, "validation": validation, "test": test}
    facts = {"counts": counts, "shares": shares, "thresholds": thresholds.model_dump(), "audio": audio}
    card = dataset_card(format, layout, verdicts, run=last_run(out), **facts)

    ledger, paths = Ledger(destination), {*layout.files, *layout.tables, CARD, VERDICTS}
    present = ledger.claim(paths)
    tasks = list(_tasks({path: content for path, content in layout.files.items() if path not in present}))
    if tasks and (errors := [error for found in map_tasks(partial(_write, destination), tasks) for error in found]):
        raise InfusionError(f"{len(errors)} of the dataset's files could not be written; the first is {errors[0]}")
    # Videos, then what names them, then the removals: a table or card never names a file that is absent.
    for path, table in (layout.tables | {VERDICTS: verdicts}).items():
        write_table(table, f"{destination}/{path}")
    storage.write(f"{destination}/{CARD}", card.encode())
    ledger.keep_only(paths)
    return counts


def rejections(destination: str) -> list[tuple[str, int]]:
    """Why the dataset at `destination` left rows out, and how many for each reason."""
    verdicts = pq.ParquetFile(io.BytesIO(storage.read(f"{destination}/{VERDICTS}")))
    return tally(verdicts.read(["rejection"])["rejection"])
