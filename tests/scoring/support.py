"""Videos held in memory, the bundled scorer, and edits of the drawn world whose verdict is known."""

import io
from dataclasses import replace
from functools import cache
from pathlib import Path

import av
import numpy as np
import torch

import pipeline.miniature
from pipeline.miniature.world import COLOURS, GROUNDS, SHAPES, STYLES, draw, random_scene
from pipeline.scoring.scorer import Candidate, Scorer

MINIATURE = Path(pipeline.miniature.__file__).parent / "weights" / "scorer"
CPU = torch.device("cpu")
WORDS = {"colour": COLOURS, "shape": SHAPES, "ground": GROUNDS, "style": STYLES}


class Frames:
    def __init__(self, frames):
        self.frames, self.reads = np.asarray(frames, np.uint8), []

    def __len__(self):
        return len(self.frames)

    def read(self, start, stop):
        self.reads.append((start, stop))
        return self.frames[start:stop]


@cache
def miniature():
    return Scorer(MINIATURE, CPU)


def compressed(frames, crf):
    """Through H.264, so that no copy is exact and no frozen video quite still."""
    file = io.BytesIO()
    with av.open(file, "w", format="mp4") as video:
        stream = video.add_stream("libx264", 8, options={"crf": str(crf), "preset": "veryfast", "threads": "1"})
        stream.height, stream.width = frames.shape[1:3]
        for frame in frames:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        video.mux(stream.encode())
    with av.open(io.BytesIO(file.getvalue())) as video:
        return Frames([frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)])


def offered_edits(seed, frames=8):
    """Result rows for one edit of one word: done right, not done, done right but frozen, and done with a third word."""
    scene, part = random_scene(seed), list(WORDS)[seed % len(WORDS)]
    words = np.random.default_rng(seed).permutation([word for word in WORDS[part] if word != getattr(scene, part)])
    asked, third = (replace(scene, **{part: str(word)}) for word in words[:2])
    source, right, wrong = (draw(each, frames)[0] for each in (scene, asked, third))
    offers = {"right": right, "copy": source, "frozen": right[[0] * frames], "wrong": wrong}
    edits = [Candidate(compressed(video, 18), asked.caption) for video in offers.values()]
    scores = miniature().score(compressed(source, 12), edits, scene.caption)
    return [
        {"id": kind, "status": "done", "source_video": f"{seed} {kind}", "edit_prompt": asked.caption, **score}
        for kind, score in zip(offers, scores, strict=True)
    ]
