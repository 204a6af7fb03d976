"""The whole Ray Data graph."""

from ray.data import Dataset

from pipeline.run import workers
from pipeline.run.placement import Placement
from pipeline.run.tasks import dataset_of, one_row_a_block
from pipeline.stages.unit import STAGES, Context, PairUnit, Unit


def build_graph(units: list[Unit], context: Context, placement: Placement) -> Dataset:
    """A pool is started only if some row may need it."""
    rows = [row for unit in units for row in unit.rows]
    stages = STAGES[: STAGES.index(context.last_stage) + 1]

    def actors(data: Dataset, worker: type[workers.Worker], stage: str) -> Dataset:
        return one_row_a_block(data).flat_map(worker, fn_constructor_args=[context], **placement.pool(stage))

    if isinstance(units[0], PairUnit):
        # With no editors to make room for, a scorer goes on every GPU.
        return dataset_of(units).flat_map(workers.ScorePair, fn_constructor_args=[context], **placement.pool("edit"))

    data = dataset_of(units).flat_map(workers.ingest, fn_args=[context])
    if any(not row.source_prompt for row in rows):
        data = actors(data, workers.Caption, "caption")
    if "edit" in stages and any("edit" not in row.records for row in rows):
        data = actors(data, workers.InvertAndEdit, "edit")
    if "score" in stages:
        data = actors(data, workers.Score, "score")
    return data
