"""Python objects into a Ray dataset and out of it."""

import pickle
import queue
import re
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import pyarrow as pa

from pipeline import storage
from pipeline.errors import InfusionError

T = TypeVar("T")
R = TypeVar("R")

ROWS_A_TABLE = 500
STOP_SECONDS = 10


def one_row_a_block(data: Any) -> Any:
    """Ray hands out whole blocks, so a block of many rows would go to one actor."""
    return data.repartition(target_num_rows_per_block=1)


def dataset_of(items: Sequence[object]) -> Any:
    import ray.data

    chunks = (items[start : start + ROWS_A_TABLE] for start in range(0, len(items), ROWS_A_TABLE))
    return one_row_a_block(
        ray.data.from_arrow([pa.table({"item": list(map(pickle.dumps, chunk))}) for chunk in chunks])
    )


def stream(data: Any) -> Generator[Any]:
    """Each item as it is finished, and None after each second without one. Closing it stops the work."""
    from pipeline.run.cluster import require_room

    arrivals: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def consume() -> None:
        try:
            # iter_rows would hold back the last finished row.
            for batch in data.iter_batches(batch_size=None, prefetch_batches=0, batch_format="pyarrow"):
                for item in batch["item"].to_pylist():
                    arrivals.put(item)
            arrivals.put(None)
        except BaseException as error:
            arrivals.put(error)

    executors = _executors_of(data)
    consumer = threading.Thread(target=consume, daemon=True)
    consumer.start()
    try:
        while True:
            try:
                arrival = arrivals.get(timeout=1)
            except queue.Empty:
                require_room()
                yield None
                continue
            if arrival is None:
                return
            if isinstance(arrival, BaseException):
                raise InfusionError(_last_words(arrival)) from arrival
            yield pickle.loads(arrival)
    finally:
        # An executor that is still starting ignores a shutdown. One left running would start a new Ray when ours ends.
        deadline = time.monotonic() + STOP_SECONDS
        while consumer.is_alive() and time.monotonic() < deadline:
            for executor in executors:
                executor.shutdown(force=True)
            consumer.join(0.1)


def _executors_of(data: Any) -> list[Any]:
    """Filled as they are made. Ray has no public way to stop a dataset, and keeps its executor only after a row."""
    executors, create = [], data._create_executor

    def create_and_keep() -> Any:
        executors.append(create())
        return executors[-1]

    data._create_executor = create_and_keep
    return executors


def _last_words(error: BaseException) -> str:
    """Ray wraps a worker's error in tracebacks. Ours, if one is among them, says it best."""
    text = re.sub(r"\x1b\[\d+m", "", f"{error.__cause__ or ''}\n{error}").strip()
    ours = re.findall(r"^pipeline\.errors\.\w+: (.*)", text, re.MULTILINE)
    return storage.redact(ours[-1] if ours else f"Ray stopped the run: {text.splitlines()[-1] if text else error!r}")


def map_tasks(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map` as CPU tasks on Ray, in any order."""
    from pipeline.run.cluster import connected

    with connected():
        data = dataset_of(list(items)).map(lambda row: {"item": pickle.dumps([function(pickle.loads(row["item"]))])})
        for result in stream(data):
            yield from result or ()
