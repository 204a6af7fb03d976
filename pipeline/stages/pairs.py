"""Scores an edit that any tool made."""

from dataclasses import asdict, dataclass
from pathlib import Path

import cv2
import numpy as np

from pipeline.config import ClipSpec
from pipeline.errors import BadInput
from pipeline.infusion.editor import Pixels
from pipeline.scoring.scorer import Candidate
from pipeline.stages.score import Score
from pipeline.stages.store import Record
from pipeline.stages.unit import PairUnit, Row, Unit
from pipeline.video.ingest import ingest
from pipeline.video.reader import Clip


@dataclass
class _Resized:
    clip: Clip
    size: tuple[int, int]

    def __len__(self) -> int:
        return len(self.clip)

    def read(self, start: int, stop: int) -> Pixels:
        return np.stack(
            [cv2.resize(frame, self.size, interpolation=cv2.INTER_AREA) for frame in self.clip.read(start, stop)]
        )


class ScorePair(Score):
    def work(self, unit: Unit, rows: dict[str, Row], scratch: Path) -> dict[str, Record]:
        assert isinstance(unit, PairUnit)
        ((key, row),) = rows.items()
        files = {"source": scratch / "source.mp4", "edited": scratch / "edited.mp4"}
        edited = ingest(unit.edited, files["edited"], unit.spec, self.supervision.progress)
        spec = ClipSpec(size=min(edited.width, edited.height), multiple=unit.spec.multiple)
        source = ingest(unit.video, files["source"], spec, self.supervision.progress)
        if source.frames != edited.frames:
            raise BadInput(
                f"the source has {source.frames} frames and the edit {edited.frames}; they must match one to one"
            )
        # Many tools squeeze a video into a square.
        resized = _Resized(Clip(files["source"]), (edited.width, edited.height))
        candidate = Candidate(Clip(files["edited"]), row.edit_prompt)
        (metrics,) = self.scorer.score(resized, [candidate], row.source_prompt, self.supervision.progress)

        record: Record = {"result": metrics | asdict(edited), "files": {}}
        for name, file in files.items():
            stored = self.store.add_clip(file)[1]
            record["files"] |= stored
            record["result"][f"{name}_video"] = next(iter(stored))
        return {key: record}
