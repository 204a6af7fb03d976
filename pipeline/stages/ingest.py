"""Whatever the user brought, to one clean clip."""

from dataclasses import asdict
from pathlib import Path

from pipeline.stages.base import Stage
from pipeline.stages.store import Record
from pipeline.stages.unit import Row, Unit
from pipeline.video.ingest import ingest


class Ingest(Stage):
    name = "ingest"

    def work(self, unit: Unit, rows: dict[str, Row], scratch: Path) -> dict[str, Record]:
        clip = ingest(unit.video, scratch / "clip.mp4", unit.spec, self.supervision.progress)
        content, files = self.store.add_clip(scratch / "clip.mp4")
        return dict.fromkeys(rows, asdict(clip) | {"content": content, "files": files})
