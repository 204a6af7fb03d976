"""What a run leaves under runs/, and what it says at the end."""

import json
import uuid
from collections import Counter
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from importlib import metadata
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipeline import storage
from pipeline.results import cause, write_table
from pipeline.stages.unit import Context

LIBRARIES = ("infusion-pipeline", "torch", "diffusers", "transformers", "open-clip-torch", "ray", "av")
CAUSES_SHOWN = 10


def new_run() -> str:
    """Names sort by time."""
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}Z-{uuid.uuid4().hex[:6]}"


def hours(gpu_hours: float) -> str:
    return f"{gpu_hours:,.2f} GPU-hours" if gpu_hours >= 0.01 else "under 0.01 GPU-hours"


class Causes:
    """Failures counted by cause, each under the first example of it."""

    def __init__(self) -> None:
        self.examples: dict[tuple[str, str], str] = {}
        self.counts = Counter[str]()

    def add(self, stage: str, error: str, row: int | None = None) -> None:
        example = f"row {row}, at {stage}: {error}" if row else f"this, at {stage}: {error}"
        self.counts[self.examples.setdefault((stage, cause(error)), example)] += 1

    def commonest(self) -> list[tuple[str, int]]:
        return self.counts.most_common(CAUSES_SHOWN)


@dataclass
class Summary:
    out: str
    counts: dict[str, int]
    """Rows by status."""
    failures: list[tuple[str, int]]
    """An example of each cause of failure and its count, the commonest first."""
    exit_code: int = 0
    seconds: float = 0.0
    gpu_hours: float = 0.0
    stopped: str | None = None
    """Why the run ended before its last row."""

    @classmethod
    def of(cls, out: str, table: pa.Table, max_failed_share: float = 0.0) -> "Summary":
        counts = Counter(table["status"].to_pylist())
        failed = table.select(["status", "manifest_row", "failed_stage", "error"]).filter(
            pc.field("status") == "failed"
        )
        causes = Causes()
        for row in failed.to_pylist():
            causes.add(row["failed_stage"], row["error"], row["manifest_row"])
        exit_code = 3 if counts["failed"] > max_failed_share * len(table) else 0
        return cls(out, dict(counts), causes.commonest(), exit_code)

    def __str__(self) -> str:
        counts = ", ".join(
            f"{self.counts[s]:,} {s}" for s in ("done", "failed", "skipped", "pending") if s in self.counts
        )
        took = f" in {self.seconds:,.0f} s" if self.seconds else ""
        lines = [f"{counts or 'No rows'}{took}" + (f", {hours(self.gpu_hours)}" if self.gpu_hours else "")]
        lines += [f"  {count:,} failed like {example}" for example, count in self.failures]
        return "\n".join([*lines, *([f"Stopped early: {self.stopped}"] if self.stopped else [])])


def _version(library: str) -> str | None:
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:
        return None


def _provenance(context: Context) -> dict[str, Any]:
    return {
        "run": context.run,
        "settings": context.settings.flat(),
        "models": {role: {"name": model.name, "revision": model.revision} for role, model in context.models.items()},
        "versions": {library: _version(library) for library in LIBRARIES},
    }


def _write(context: Context, name: str, value: dict[str, Any]) -> None:
    storage.write(f"{context.out}/runs/{context.run}/{name}", storage.redact(json.dumps(value, indent=2)).encode())


def record_start(context: Context) -> None:
    _write(context, "config.json", _provenance(context))


def record_end(context: Context, table: pa.Table, summary: Summary) -> None:
    for folder in (context.out, f"{context.out}/runs/{context.run}"):
        write_table(table, f"{folder}/results.parquet")
    _write(context, "summary.json", _provenance(context) | asdict(summary))
