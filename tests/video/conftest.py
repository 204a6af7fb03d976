import itertools

import pytest

from pipeline.config import ClipSpec
from pipeline.video.ingest import ingest


@pytest.fixture
def clip_of(tmp_path):
    """Ingests a source with the given spec, and returns the clip's path."""
    names = itertools.count()

    def run(source, **spec):
        destination = tmp_path / f"clip-{next(names)}.mp4"
        ingest(str(source), destination, ClipSpec(**spec))
        return destination

    return run
