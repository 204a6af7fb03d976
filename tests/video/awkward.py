"""The videos in data/, and a check of any clip against their known answers.

The top three quarters of a frame are eight patches of colour. The bottom quarter is eight black or white cells: the
frame's number, high bit first.
"""

import json
from pathlib import Path

import av
import numpy as np
import pytest

DATA = Path(__file__).parent / "data"
EXPECTED = json.loads((DATA / "expected.json").read_text(encoding="utf-8"))
GOOD = [name for name, answer in EXPECTED.items() if answer != "error"]
BAD = [name for name, answer in EXPECTED.items() if answer == "error"]


def decode(path):
    """RGB frames, their times and the duration, by PyAV, with the BT.709 that a clip must be tagged with."""
    with av.open(str(path)) as container:
        stream = container.streams.video[0]
        frames = list(container.decode(stream))
        assert {(f.colorspace, f.color_primaries, f.color_trc, f.color_range) for f in frames} == {(1, 1, 1, 1)}
        assert (stream.codec_context.name, stream.format.name, frames[0].rotation) == ("h264", "yuv420p", 0)
        assert stream.sample_aspect_ratio in (None, 1) and not frames[0].interlaced_frame
        reformat = av.video.reformatter.VideoReformatter().reformat
        exact = av.video.reformatter.Interpolation
        flags = exact.POINT | exact.ACCURATE_RND | exact.FULL_CHR_H_INT
        pixels = np.stack([reformat(f, format="rgb24", interpolation=flags, threads=1).to_ndarray() for f in frames])
        return pixels, [frame.time for frame in frames], float(stream.duration * stream.time_base)


def patch(frames, x, y):
    """The 4x2 pixels around a point given as fractions of the picture: enough rows to show combing."""
    row, column = int(y * frames.shape[1]), int(x * frames.shape[2])
    return frames[:, row - 2 : row + 2, column - 1 : column + 1].astype(float)


def numbers(frames):
    cells = np.stack([patch(frames, (bit + 0.5) / 8, 0.875) for bit in range(8)], axis=1).reshape(len(frames), 8, -1)
    white = cells.min(axis=2) > 160
    assert (white | (cells.max(axis=2) < 96)).all(), "a cell is neither black nor white: combed or blended"
    return np.packbits(white, axis=1)[:, 0].tolist()


def check_picture(frames, expected):
    assert numbers(frames) == expected["indices"]
    for point in expected["rgb"]:
        found = patch(frames, point["x"], point["y"]).mean(axis=(1, 2))
        assert np.abs(found - point["rgb"]).max() <= expected["tolerance"], f"{point}: found {found[0]}"


def check_clip(path, expected, size=None, multiple=8, pictures=True):
    """Asserts that the mp4 at `path` is the clip of the video that `expected`, an entry of `EXPECTED`, describes.

    `size` and `multiple` are the spec's. An edit has other pictures: check it with `pictures=False`.
    """
    frames, times, duration = decode(path)
    count, height, width, _ = frames.shape
    short = min(expected["width"], expected["height"])
    assert count == expected["frames"]
    assert width % multiple == height % multiple == 0
    assert abs(min(width, height) - (size or short)) <= multiple / 2
    scale = min(width, height) / short
    assert (width, height) == pytest.approx((expected["width"] * scale, expected["height"] * scale), abs=multiple / 2)
    assert times == pytest.approx(expected["times"], abs=0.001)
    assert duration == pytest.approx(expected["duration"], abs=0.001)
    if pictures:
        check_picture(frames, expected)
