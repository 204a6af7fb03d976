"""`start`, `end`, `fps` and `max_frames` select exactly, and the sound follows."""

from fractions import Fraction

import av
import pytest

from pipeline.config import ClipSpec
from pipeline.errors import BadInput
from pipeline.video.ingest import estimate, ingest
from tests.video.awkward import DATA, check_clip, decode, numbers
from tests.video.make import answer, heard, video


@pytest.mark.parametrize(
    ("cut", "indices", "rate"),
    [
        ({"start": 0.4, "end": 0.8}, range(10, 20), 25),
        ({"start": 0.41, "end": 0.81}, range(11, 21), 25),
        ({"start": "0:02"}, range(50, 60), 25),
        ({"end": 99}, range(60), 25),
        ({"start": 0.41, "end": 0.42}, [10], None),
        ({"start": 1, "max_frames": 3}, [25, 26, 27], 25),
        ({"fps": 5}, range(0, 60, 5), 5),
        ({"fps": 10, "end": 0.8}, [0, 2, 5, 7, 10, 12, 15, 17], 10),
        ({"fps": 8, "start": 1, "max_frames": 4}, [25, 28, 31, 34], 8),
        ({"fps": 25}, range(60), 25),
        ({"fps": 60}, range(60), 25),
        ({"fps": 0.01}, [0], None),
    ],
    ids=str,
)
def test_cut(cut, indices, rate, tmp_path):
    source, spec = str(DATA / "opengop_h264.mp4"), ClipSpec(size=64, **cut)
    info = ingest(source, tmp_path / "clip.mp4", spec)
    assert numbers(decode(tmp_path / "clip.mp4")[0]) == list(indices)
    assert info.frames == estimate(source, spec).frames == len(indices)
    if rate:
        check_clip(tmp_path / "clip.mp4", answer(indices, rate))
    assert info.duration <= 2.4


@pytest.mark.parametrize(("name", "first"), [("start5s.mp4", 25), ("editlist_trim.mp4", 32), ("anim.gif", 25)])
def test_times_count_from_the_first_frame_shown(name, first, clip_of):
    check_clip(clip_of(DATA / name, start=1, end=1.12, size=64), answer(range(first, first + 3)))


def test_times_rounded_to_milliseconds_select_like_exact_ones(tmp_path, clip_of):
    source = video(tmp_path / "a.mkv", 60, rate=30)
    assert numbers(decode(clip_of(source, start=31 / 30, end=35 / 30))[0]) == [31, 32, 33, 34]
    for fps in (30, 15, 10):
        check_clip(clip_of(source, fps=fps), answer(range(0, 60, 30 // fps), fps))


@pytest.mark.parametrize("rate", [Fraction(30000, 1001), Fraction(24000, 1001)])
def test_ntsc_rates_stay_exact(rate, tmp_path, clip_of):
    with av.open(str(clip_of(video(tmp_path / "a.mp4", 10, rate=rate)))) as clip:
        assert clip.streams.video[0].average_rate == rate


def test_fps_thins_a_variable_rate_and_repeats_no_frame(clip_of):
    frames, times, duration = decode(clip_of(DATA / "vfr.mp4", fps=12.5, end=1.4))
    assert numbers(frames) == [*range(0, 20, 2), 19, 23, 27, 31]
    assert times == pytest.approx([number / 25 for number in numbers(frames)])
    assert duration == pytest.approx(1.4)


def test_a_cut_through_long_held_frames(tmp_path, clip_of):
    slides = video(tmp_path / "a.mp4", 4, times=[0, 5, 10, 15], options={"bf": "0"})
    frames, times, duration = decode(clip_of(slides, start=3, end=11))
    assert (numbers(frames), times, duration) == ([0, 1, 2], [0, 2, 7], 8)


@pytest.mark.parametrize(
    ("cut", "cause"),
    [({"start": 5}, "after the last frame.*lasts 1.20 s"), ({"start": 1, "end": 1}, "not after start")],
)
@pytest.mark.parametrize("name", ["bt709.mp4", "vp9.webm", "latin1_title.avi"])
def test_an_empty_cut_is_named(name, cut, cause, clip_of):
    with pytest.raises(BadInput, match=cause):
        clip_of(DATA / name, **cut)
    with pytest.raises(BadInput, match=cause):
        estimate(str(DATA / name), ClipSpec(**cut))


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts", "avi"])
def test_a_cut_decodes_only_what_is_near_it(suffix, tmp_path):
    source, decoded = video(tmp_path / f"a.{suffix}", 500, options={"g": "25", "preset": "ultrafast"}), []
    ingest(str(source), tmp_path / "clip.mp4", ClipSpec(start=9.6, end=10), lambda: decoded.append(1))
    assert numbers(decode(tmp_path / "clip.mp4")[0]) == list(range(240, 250))
    assert 10 <= len(decoded) <= 80


@pytest.mark.parametrize(
    ("suffix", "sound"),
    [
        ("mp4", {}),
        ("mp4", {"rate": 44_100, "layout": "5.1"}),
        ("mov", {"codec": "pcm_s16le", "rate": 8_000}),
        ("mkv", {"codec": "libopus", "layout": "stereo"}),
        ("mkv", {"codec": "flac", "rate": 96_000}),
        ("ts", {"codec": "ac3"}),
        ("avi", {"codec": "pcm_s16le"}),
    ],
    ids=str,
)
def test_sound_is_trimmed_in_step(suffix, sound, tmp_path, clip_of):
    source = video(tmp_path / f"a.{suffix}", 100, sound=sound, options={"g": "25"})
    starts, pitches, seconds = heard(clip_of(source, end=1))
    assert (starts, pitches, seconds) == (pytest.approx([0.5], abs=0.003), [400], 1)
    # The first frame kept is the one at 2.24 s.
    starts, pitches, seconds = heard(clip_of(source, start=2.21, fps=12.5))
    assert (starts, pitches, seconds) == (pytest.approx([0.26, 1.26], abs=0.003), [800, 1000], 1.76)


@pytest.mark.parametrize(
    ("sound", "expected"),
    [
        ({"silent": (-1, 1.2)}, [1.5, 2.5]),
        ({"silent": (1.2, 2.2)}, [0.5, 2.5]),
        ({"seconds": 1}, [0.5]),
        ({"seconds": 6}, [0.5, 1.5, 2.5]),
    ],
    ids=["late", "gap", "shorter", "longer"],
)
def test_sound_that_does_not_span_the_video(sound, expected, tmp_path, clip_of):
    clip = clip_of(video(tmp_path / "a.mkv", 75, sound={"codec": "flac"} | sound))
    starts, _, seconds = heard(clip)
    assert (starts, seconds) == (pytest.approx(expected, abs=0.003), 3)
    check_clip(clip, answer(range(75)))
