"""The demo's clips and manifest."""

from typing import Any

import pyarrow as pa

from pipeline import storage
from pipeline.miniature.world import Scene, draw
from pipeline.results import write_table
from pipeline.video.writer import write_video

FRAMES, FPS = 8, 8
SETTINGS: dict[str, Any] = {"model": "miniature", "captioner": "miniature", "scorer": "miniature"}
CLIPS = {
    "circle.mp4": Scene("red", "circle", "grass", seed=900),
    "square.mp4": Scene("yellow", "square", "water", seed=901),
}
EDITS = [
    ("colour", "circle.mp4", "a red circle on grass", "a blue circle on grass", None, "local"),
    ("two-concepts", "circle.mp4", "a red circle on grass", None, "red -> white; grass -> sand", None),
    ("captioned-style", "square.mp4", None, "{caption} at night", None, None),
    ("captioned-shape", "square.mp4", None, None, "square -> triangle", None),
]


def write_demo(folder: str) -> str:
    """Draws what the folder lacks, and returns the manifest's address."""
    with storage.scratch() as scratch:
        for name, scene in CLIPS.items():
            if not storage.exists(f"{folder}/{name}"):
                write_video(scratch / name, draw(scene, FRAMES)[0], FPS)
                storage.upload(scratch / name, f"{folder}/{name}")
    columns = ["id", "video", "source_prompt", "edit_prompt", "replace", "scope"]
    write_table(pa.table(list(zip(*EDITS, strict=True)), names=columns), f"{folder}/manifest.parquet")
    return f"{folder}/manifest.parquet"
