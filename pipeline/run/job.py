"""A run from start to end: claim the folder, plan, say the cost, work, record."""

import os
import time
from collections.abc import Callable
from dataclasses import replace

import pyarrow as pa

from pipeline import storage
from pipeline.config import Settings
from pipeline.errors import UsageError
from pipeline.manifest.building import to_table
from pipeline.manifest.schema import Manifest
from pipeline.results import redacted_column, write_table
from pipeline.run.estimate import Estimate, estimate, refuse_surprise_redo
from pipeline.run.folder import Memory
from pipeline.run.lease import Lease
from pipeline.run.plan import Plan, make_plan
from pipeline.run.progress import say
from pipeline.run.summary import Summary, new_run, record_end, record_start
from pipeline.run.table import results_table


def lasting_address(address: str | os.PathLike[str]) -> str:
    """An absolute place to write. Under `ray job submit`, a relative one would vanish with the job's folder."""
    full = storage.absolute(address)
    if storage.is_web(full):
        raise UsageError(f"can't write to {storage.redact(full)}: web addresses are for input only")
    if storage.is_local(full) and "/runtime_resources/working_dir_files/" in full:
        raise UsageError(
            f"{address} would be deleted with this Ray job's working folder; give a URI or an absolute path"
        )
    if storage.redact(full) != full:
        raise UsageError(f"leave the credentials out of {storage.redact(full)}; they are taken from the environment")
    return full


def dry_run(manifest: Manifest, out: str, settings: Settings) -> Estimate:
    plan = make_plan(manifest, settings, out, new_run(), Memory(out))
    return estimate(plan, plan.to_do())


def run_job(
    planner: Callable[[str, str, Memory], Plan],
    out: str,
    kind: str = "edits",
    finish: Callable[[pa.Table], pa.Table] | None = None,
) -> Summary:
    """`planner` is given the folder, the run's name and the folder's memory, once the folder is claimed.

    `finish` makes the table that is published from this run's own. A run that ends at captions leaves no results.
    """
    began, run = time.monotonic(), new_run()
    # Refuse a folder that is not ours before writing to it.
    Memory(out, kind)
    with Lease(out, run) as lease:
        memory = Memory(out, kind)
        plan = planner(out, run, memory)
        settings, last_stage = plan.context.settings, plan.context.last_stage
        units = plan.to_do()
        say(str(cost := estimate(plan, units)))
        if kind == "edits" and last_stage == "score" and not (settings.redo or finish):
            refuse_surprise_redo(plan, units)
        memory.save()
        record_start(plan.context)
        if settings.cache:
            storage.write(f"{settings.cache}/format", b"1")

        def table() -> pa.Table:
            return finish(results_table(plan)) if finish else results_table(plan)

        def save() -> None:
            if last_stage == "score":
                write_table(table(), f"{out}/results.parquet")

        gpu_hours, stopped = 0.0, None
        if units:
            # Imported late: a run with nothing to do starts no Ray.
            from pipeline.run.execute import execute

            gpu_hours, stopped = execute(plan, units, cost, lease, save)

        results = table()
        summary = Summary.of(out, results, settings.max_failed_share)
        summary.seconds, summary.gpu_hours = time.monotonic() - began, gpu_hours
        if stopped:
            summary.stopped, summary.exit_code = str(stopped), 1
        if last_stage == "score":
            record_end(plan.context, results, summary)
        else:
            write_table(_captioned(plan), f"{out}/captions.parquet")
        plan.catalog.save(plan.units)
    return summary


def _captioned(plan: Plan) -> pa.Table:
    pairs = zip(plan.manifest.requests, plan.rows, strict=True)
    requests = [replace(request, source_prompt=row.source_prompt) for request, row in pairs]
    table = to_table(Manifest(requests, plan.manifest.extra))
    return pa.table([redacted_column(column, storage.redact_secrets) for column in table.columns], table.column_names)
