"""The plan for scoring edits that are already made."""

import pyarrow as pa

from pipeline.config import ClipSpec, Settings
from pipeline.infusion.method import Method
from pipeline.manifest.schema import Manifest, Pair, Request
from pipeline.run.folder import Memory
from pipeline.run.plan import Plan, failure_before_work, look_up
from pipeline.run.stamps import stamps
from pipeline.stages.unit import Context, PairUnit, Row, Unit


def plan_pairs(pairs: list[Pair], extra: pa.Table, settings: Settings, out: str, run: str, memory: Memory) -> Plan:
    context = Context(out, run, settings, {"scorer": memory.model("scorer", settings.scorer)})
    found = stamps({video for pair in pairs if not pair.error for video in (pair.source_video, pair.edited_video)})
    spec, method = ClipSpec(size=settings.size, multiple=2), Method()
    units: list[Unit] = []
    for index, pair in enumerate(pairs):
        videos = {video: found.get(video, "") for video in (pair.source_video, pair.edited_video)}
        row = Row(
            index, pair.source_prompt, pair.edit_prompt, "", method, failure=failure_before_work(pair.error, videos)
        )
        stamp = " ".join(map(str, [*videos.values(), settings.size]))
        units.append(PairUnit(pair.source_video, stamp, spec, [row], pair.edited_video))
    requests = [Request(pair.id, pair.manifest_row, pair.source_video, error=pair.error) for pair in pairs]
    return look_up(Manifest(requests, extra), context, units)
