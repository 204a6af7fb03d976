"""What a run will cost, and the guard against paying for finished work again."""

import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from statistics import fmean
from typing import Any

import pyarrow.compute as pc

from pipeline import storage
from pipeline.config import Cut, Settings
from pipeline.errors import InfusionError, UsageError
from pipeline.infusion.method import Method
from pipeline.results import ended_runs, read_results
from pipeline.run.plan import Plan
from pipeline.run.summary import hours
from pipeline.stages.store import edit_path
from pipeline.stages.unit import Unit
from pipeline.video.ingest import estimate as estimate_clip

PROBES = 16
# Until a folder has its own figure: Stable Diffusion 1.5's 926 GFLOP a 512×512 pass, at an assumed 120 TFLOP/s.
ASSUMED_SECONDS_PER_PIXEL_PASS = 926e9 / 512**2 / 120e12
# Compiling takes each editor minutes, and repays that only over this much work.
COMPILE_FROM_SECONDS = 1800
LARGE_RUN, REDO_SHARE, RUNS_RECALLED = 100, 0.05, 20


@dataclass(frozen=True)
class Estimate:
    rows: int
    done: int
    to_do: int
    edits: int
    """Rows to do that have no stored edit. The others are only scored."""
    frames: int
    gpu_hours: float
    measured: bool

    def compiles(self, settings: Settings, editors: int) -> bool:
        if settings.compile == "auto":
            return self.gpu_hours * 3600 / editors > COMPILE_FROM_SECONDS
        return settings.compile == "on"

    def __str__(self) -> str:
        basis = "at this folder's measured speed" if self.measured else "at an assumed A100 speed"
        cost = f": {self.edits:,} to edit, about {self.frames:,} frames and {hours(self.gpu_hours)} {basis}"
        return f"{self.rows:,} row{'s' if self.rows != 1 else ''}, {self.done:,} already done, {self.to_do:,} to do" + (
            cost if self.edits else ""
        )


def estimate(plan: Plan, to_do: list[Unit]) -> Estimate:
    """Clips that are not ingested yet are taken to be like a few of them whose headers are read."""
    settings = plan.context.settings
    to_edit = to_do if "model" in plan.context.models and plan.context.last_stage != "caption" else []
    unknown = [unit for unit in to_edit if not unit.clip]
    with ThreadPoolExecutor(PROBES) as pool:
        probed = [
            size for size in pool.map(_probe, random.Random(0).sample(unknown, min(PROBES, len(unknown)))) if size
        ]
    typical = [fmean(column) for column in zip(*probed, strict=True)] or [0, 0]

    edits, frames, work = 0, 0.0, 0.0
    for unit in to_edit:
        rows = [row for row in unit.rows if "edit" not in row.records]
        length, pixels = (clip["frames"], _pixels(clip)) if (clip := unit.clip) else typical
        sharing = Counter((row.source_prompt, row.method) for row in rows)
        inversions = Counter[Any]()
        for (prompt, method), count in sharing.items():
            inversions[prompt, method.inversion, method.passes()[0]] += count
            work += pixels * count * method.passes()[1]
        work += pixels * sum(
            passes * -(-count // settings.edits_per_unit) for (*_, passes), count in inversions.items()
        )
        edits, frames = edits + len(rows), frames + length * len(rows)

    speed = _measured_speed(plan)
    gpu_hours = work * (speed or ASSUMED_SECONDS_PER_PIXEL_PASS) / 3600
    done, rows_to_do = sum(row.finished for row in plan.rows), sum(len(unit.rows) for unit in to_do)
    return Estimate(len(plan.rows), done, rows_to_do, edits, round(frames), gpu_hours, speed is not None)


def _pixels(clip: dict[str, Any]) -> int:
    return int(clip["frames"] * clip["width"] * clip["height"])


def _probe(unit: Unit) -> tuple[int, int] | None:
    try:
        clip = estimate_clip(unit.video, unit.spec)
    except (OSError, InfusionError):
        return None
    return clip.frames, _pixels(vars(clip))


def _measured_speed(plan: Plan) -> float | None:
    """Seconds a pixel and pass over the stored edits, leaving inversion, which they share in varying ways, aside."""
    seconds = work = 0.0
    for row in plan.rows:
        if "seconds" in (edit := row.records.get("edit", {})):
            seconds += edit["seconds"] - edit["invert_seconds"]
            work += _pixels(row.records["ingest"]) * row.method.passes()[1]
    return seconds / work if work else None


def refuse_surprise_redo(plan: Plan, to_do: list[Unit]) -> None:
    """An edit is redone when the last large run had it, this plan does not, and its video has an edit to make."""
    out = plan.context.out
    wanted = Counter(storage.redact(unit.video) for unit in to_do for row in unit.rows if "edit" not in row.records)
    if wanted.total() <= REDO_SHARE * LARGE_RUN:
        return
    recent = islice(ended_runs(out), RUNS_RECALLED)
    if not (run := next((run for run in recent if run["counts"].get("done", 0) >= LARGE_RUN), None)):
        return
    before = read_results(f"{out}/runs/{run['run']}", ["video", "edited_video", "status"])
    before = before.filter(pc.field("status") == "done")
    kept = {edit_path(row.keys["edit"]) for row in plan.rows if "edit" in row.records}
    pairs = zip(before["video"].to_pylist(), before["edited_video"].to_pylist(), strict=True)
    lost = Counter(video for video, edit in pairs if edit not in kept)
    if (count := (lost & wanted).total()) > REDO_SHARE * len(before):
        raise UsageError(
            f"this would redo {count:,} of {len(before):,} finished rows, as {_why(plan, run)}; pass --redo to go on"
        )


def _why(plan: Plan, run: dict[str, Any]) -> str:
    names = ["preset", "size", "crop", "lora", "lora_scale", *Method.model_fields, *Cut.model_fields]
    was, flat = run["settings"], plan.context.settings.flat()
    reasons = [f"{n} changed from {was.get(n)!r} to {flat.get(n)!r}" for n in names if was.get(n) != flat.get(n)]
    reasons += [
        f"the {role} changed"
        for role, model in plan.context.models.items()
        if role != "scorer" and run["models"].get(role, {}).get("revision", model.revision) != model.revision
    ]
    return " and ".join(reasons) or "their prompts, stored files or videos changed (a touched video keeps its edits)"
