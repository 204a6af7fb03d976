"""Small inputs for whole runs, and ways to look at their outputs."""

import tempfile
from pathlib import Path

import pyarrow as pa
import pytest

from pipeline import storage
from pipeline.miniature.demo import SETTINGS
from pipeline.miniature.world import Scene, draw
from pipeline.results import read_results, write_table
from pipeline.video.writer import write_video

QUICK = SETTINGS | {"steps": 2, "size": 32}
QUICK_OPTIONS = [part for name, value in QUICK.items() for part in (f"--{name}", str(value))]
SOURCE = "a red circle on grass"


def clip(folder, name="a.mp4", seed=0, frames=2):
    with storage.scratch() as scratch:
        write_video(scratch / "clip.mp4", draw(Scene("red", "circle", "grass", seed=seed), frames)[0], 8)
        storage.upload(scratch / "clip.mp4", f"{folder}/{name}")
    return name


def row(video="a.mp4", edit="a blue circle on grass", **columns):
    return {"video": video, "source_prompt": SOURCE, "edit_prompt": edit} | columns


def manifest(folder, rows):
    names = list(dict.fromkeys(name for row in rows for name in row))
    write_table(pa.table({name: [row.get(name) for row in rows] for name in names}), f"{folder}/manifest.parquet")
    return f"{folder}/manifest.parquet"


def results(out):
    return read_results(str(out)).to_pylist()


def frames_of(out, path):
    from pipeline.video.reader import Clip

    with tempfile.TemporaryDirectory() as folder:
        video = Clip(storage.download(f"{out}/{path}", Path(folder, "video.mp4")))
        return video.read(0, len(video))


def written(out):
    """Each stored video and when it was written."""
    return {
        f"{folder}/{name}": entry.get("mtime") or entry["LastModified"]
        for folder in ("sources", "edits", "masks")
        for name, entry in storage.list_folder(f"{out}/{folder}").items()
    }


@pytest.fixture
def worked(monkeypatch):
    """Runs the real stages in this process, where starting Ray's actors would add nothing but seconds.

    Yields the (stage, key) of all work that they do.
    """
    from pipeline.run import execute
    from pipeline.stages.caption import Caption
    from pipeline.stages.edit import InvertAndEdit
    from pipeline.stages.ingest import Ingest
    from pipeline.stages.pairs import ScorePair
    from pipeline.stages.score import Score
    from pipeline.stages.supervision import Supervision
    from pipeline.stages.unit import PairUnit

    log = []

    def in_process(plan, units, *_):
        for kind in [ScorePair] if isinstance(units[0], PairUnit) else [Ingest, Caption, InvertAndEdit, Score]:
            if any(unit.waiting_for(kind.name) for unit in units):
                stage = kind(plan.context, Supervision())

                def work(unit, rows, scratch, name=kind.name, real=stage.work):
                    log.extend((name, key) for key in rows)
                    return real(unit, rows, scratch)

                stage.work = work
                size = plan.context.settings.edits_per_unit
                units = [part for unit in units for part in (unit.split(size) if kind is not Ingest else [unit])]
                units = [stage(unit) for unit in units]
        for unit in units:
            plan.absorb(unit)
        return 0.0, None

    monkeypatch.setattr(execute, "execute", in_process)
    return log


def drain(worked):
    """How much each stage did since the last call."""
    counts = {stage: sum(name == stage for name, _ in worked) for stage, _ in worked}
    worked.clear()
    return counts
