"""A stage as Ray runs it: supervised, counted in Ray's metrics, and with units pickled into rows."""

import pickle
import pkgutil
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

import ray
from ray.util.metrics import Counter

from pipeline import storage
from pipeline.errors import InfusionError
from pipeline.run.cluster import live_nodes
from pipeline.stages.supervision import WorkerSupervision
from pipeline.stages.unit import Context, Unit


def pack(item: object) -> dict[str, bytes]:
    return {"item": pickle.dumps(item)}


def supervised(context: Context) -> WorkerSupervision:
    if not storage.exists(f"{context.out}/runs/{context.run}/config.json"):
        raise InfusionError(f"a worker can't see {context.out}; use object storage or a folder that all nodes share")
    return WorkerSupervision(context, ray.get_runtime_context().get_node_id(), live_nodes)


class Worker:
    # Named, not imported: the driver has no use for torch.
    stage_class: ClassVar[str]

    def __init__(self, context: Context) -> None:
        if ray.get_gpu_ids() and context.settings.device == "auto":
            # A GPU that is paid for must be used: a broken driver is an error, not a reason to use the CPU.
            context = replace(context, settings=context.settings.model_copy(update={"device": "cuda"}))
        self.stage = pkgutil.resolve_name(self.stage_class)(context, supervised(context))
        self.seconds = Counter("infusion_stage_seconds", "Time spent in each stage", ("stage",))
        self.rows = Counter("infusion_stage_rows", "Rows that each stage worked on", ("stage", "outcome"))

    def __call__(self, row: dict[str, bytes]) -> Iterator[dict[str, bytes]]:
        unit: Unit = pickle.loads(row["item"])
        name, began = self.stage.name, time.perf_counter()
        waiting = [row for row in unit.rows if row.stage == name]
        self.stage(unit)
        self.seconds.inc(time.perf_counter() - began, {"stage": name})
        for worked in waiting:
            # Catching up may have found a later stage's failure, which is not this one's.
            outcome = worked.status if worked.failure and worked.failure.stage == name else "done"
            self.rows.inc(1, {"stage": name, "outcome": outcome})
        # A clip stays whole until it has its caption, so that it is read and captioned once.
        return map(pack, [unit] if unit.waiting_for("caption") else unit.split(self.stage.settings.edits_per_unit))


class Ingest(Worker):
    stage_class = "pipeline.stages.ingest:Ingest"


class Caption(Worker):
    stage_class = "pipeline.stages.caption:Caption"


class InvertAndEdit(Worker):
    stage_class = "pipeline.stages.edit:InvertAndEdit"


class Score(Worker):
    stage_class = "pipeline.stages.score:Score"


class ScorePair(Worker):
    stage_class = "pipeline.stages.pairs:ScorePair"


def ingest(row: dict[str, bytes], context: Context) -> Iterator[dict[str, bytes]]:
    return Ingest(context)(row)
