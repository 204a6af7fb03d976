"""Each kind of video gives the picture that a player shows."""

from fractions import Fraction

import av
import numpy as np
import pytest

from pipeline.config import ClipSpec
from pipeline.errors import BadInput
from pipeline.video.ingest import estimate, ingest
from tests.video.awkward import DATA, EXPECTED, GOOD, check_clip, decode, numbers, patch
from tests.video.make import answer, picture, video


@pytest.mark.parametrize("size", [None, 64])
@pytest.mark.parametrize("name", GOOD)
def test_awkward_file(name, size, tmp_path):
    spec, expected = ClipSpec(size=size), EXPECTED[name]
    info = ingest(str(DATA / name), tmp_path / "clip.mp4", spec)
    check_clip(tmp_path / "clip.mp4", expected, size)
    assert decode(tmp_path / "clip.mp4")[0].shape == (info.frames, info.height, info.width, 3)
    assert info.duration == pytest.approx(expected["duration"])
    assert estimate(str(DATA / name), spec) == info


OPEN_GOP = {"x264-params": "open-gop=1:keyint=12:bframes=3:b-adapt=0:scenecut=0"}
KINDS = [
    *[(suffix, "libx264", "yuv420p", OPEN_GOP) for suffix in ("mp4", "mov", "mkv", "ts", "m2ts", "avi", "flv")],
    *[(suffix, "libx265", "yuv420p10le", {"g": "12", "preset": "ultrafast"}) for suffix in ("mp4", "mkv", "ts")],
    *[(suffix, "mpeg2video", "yuv420p", {"bf": "2", "qmax": "2"}) for suffix in ("ts", "mpg", "mxf")],
    ("avi", "mpeg4", "yuv420p", {"bf": "2", "qmax": "2"}),
    ("avi", "mjpeg", "yuvj422p", {"qmax": "2"}),
    ("wmv", "wmv2", "yuv420p", {"g": "1", "qmax": "2"}),
    ("webm", "libvpx", "yuv420p", {"g": "12", "crf": "4", "b": "2M", "deadline": "realtime"}),
    ("webm", "libvpx-vp9", "yuv444p", {"g": "12", "crf": "4", "b": "2M", "deadline": "realtime"}),
    ("mkv", "libsvtav1", "yuv420p10le", {"g": "16", "preset": "11", "qp": "10", "svtav1-params": "lp=1"}),
    ("mov", "prores_ks", "yuv422p10le", {}),
    ("mov", "png", "rgb24", {}),
    ("apng", "apng", "rgb24", {}),
]


@pytest.mark.parametrize(("suffix", "codec", "pix_fmt", "options"), KINDS, ids=[f"{k[1]}.{k[0]}" for k in KINDS])
def test_codec_and_container_whole_and_after_a_seek(suffix, codec, pix_fmt, options, tmp_path, clip_of):
    source = video(tmp_path / f"source.{suffix}", 64, codec, pix_fmt, options=options)
    check_clip(clip_of(source), answer(range(64)))
    for first in (25, 34, 35, 36, 47, 62):
        check_clip(clip_of(source, start=first / 25, max_frames=2), answer([first, first + 1]))


@pytest.mark.parametrize(("suffix", "sound"), [("mkv", {"codec": "libopus"}), ("flv", {}), ("webm", None)])
def test_pauses_in_a_screen_recording_are_not_damage(suffix, sound, tmp_path, clip_of):
    times = [0, 0.04, 0.08, 1, 1.04, 3, 3.04, 3.08]
    frames = list(np.random.default_rng(0).integers(0, 256, (8, 64, 96, 4), np.uint8))
    codec = ("libvpx", "yuva420p") if suffix == "webm" else ()
    options = {"auto-alt-ref": "0"} if codec else {"bf": "0"}
    source = video(
        tmp_path / f"a.{suffix}", frames, *codec, times=times, sound=sound and sound | {"seconds": 3}, options=options
    )
    assert decode(clip_of(source))[1] == pytest.approx(times)


def test_fragmented_mp4_and_live_webm_which_state_no_length(tmp_path, clip_of):
    fragments = video(tmp_path / "a.mp4", 40, options={"g": "10"}, muxer={"movflags": "frag_keyframe+empty_moov"})
    live = video(tmp_path / "a.mkv", 40, options={"g": "10"}, muxer={"live": "1"})
    for source in (fragments, live):
        check_clip(clip_of(source), answer(range(40)))
        check_clip(clip_of(source, start=1.4), answer(range(35, 40)))


@pytest.mark.parametrize(("codec", "no_scene_cuts"), [("libx264", "0"), ("mpeg2video", "1000000000")])
def test_a_broadcast_that_starts_between_key_frames(codec, no_scene_cuts, tmp_path, clip_of):
    source = video(
        tmp_path / "a.ts",
        40,
        codec,
        options={"g": "10", "bf": "0", "qmax": "4", "sc_threshold": no_scene_cuts},
    )
    with av.open(str(source)) as container:
        fourth = list(container.demux(video=0))[3].pos
    source.write_bytes(source.read_bytes()[fourth:])
    check_clip(clip_of(source), answer(range(10, 40)))


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_rotation_and_mirror(degrees, mirror, tmp_path, clip_of):
    """Players turn the stored picture anticlockwise, then mirror it."""
    stored = [np.rot90(picture(i)[:, :: -1 if mirror else 1], -degrees // 90).copy() for i in range(3)]
    source = video(tmp_path / "a.mov", stored, prepare=lambda stream: stream.set_display_rotation(degrees, mirror))
    check_clip(clip_of(source), answer(range(3)))


def test_pixel_aspect_applies_before_rotation(tmp_path, clip_of):
    stored = [np.rot90(picture(i, 96, 32), -1).copy() for i in range(3)]
    tags = {"sample_aspect_ratio": Fraction(2)}
    source = video(tmp_path / "a.mp4", stored, tags=tags, prepare=lambda stream: stream.set_display_rotation(90))
    check_clip(clip_of(source), answer(range(3)))


@pytest.mark.parametrize("order", ["tff", "bff"])
def test_interlacing_keeps_the_first_field(order, tmp_path, clip_of):
    woven = [picture(2 * i) for i in range(6)]
    second = slice(order == "tff", None, 2)
    for i, frame in enumerate(woven):
        frame[second] = picture(2 * i + 1)[second]
    with av.open(str(tmp_path / "a.mp4"), "w") as container:
        stream = container.add_stream("libx264", 25, {"flags": "+ildct", "qp": "4"}, width=96, height=64)
        graph = av.filter.Graph()
        source = graph.add_buffer(width=96, height=64, format="rgb24", time_base=Fraction(1, 25))
        graph.link_nodes(
            source, graph.add("format", "yuv420p"), graph.add("setfield", order), graph.add("buffersink")
        ).configure()
        for i, pixels in enumerate(woven):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts = i
            graph.push(frame)
            container.mux(stream.encode(graph.pull()))
        container.mux(stream.encode(None))
    check_clip(clip_of(tmp_path / "a.mp4"), answer(range(0, 12, 2)))


@pytest.mark.parametrize(
    ("suffix", "codec", "pix_fmt"),
    [("mov", "prores_ks", "yuva444p10le"), ("webm", "libvpx-vp9", "yuva420p"), ("mov", "png", "rgba")],
)
def test_transparency_shows_grey_not_the_hidden_colour(suffix, codec, pix_fmt, tmp_path, clip_of):
    pixels = np.full((64, 96, 4), (200, 40, 40, 255), np.uint8)
    pixels[:, :32, 3], pixels[:, 32:64, 3] = 0, 128
    frames = decode(clip_of(video(tmp_path / f"a.{suffix}", [pixels] * 2, codec, pix_fmt)))[0]
    assert frames[1, 32, [16, 48, 80]] == pytest.approx(np.array([[128] * 3, [164, 84, 84], [200, 40, 40]]), abs=4)


# Linear BT.709 to BT.2020 (BT.2087) and to Display P3.
TO_2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
TO_P3 = np.array([[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]])


def pq(light):
    power = (light @ TO_2020.T * 203 / 10_000) ** (2610 / 16384)
    return ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)


def hlg(light):
    shown = light @ TO_2020.T * 0.203
    scene = shown * np.maximum(shown @ [0.2627, 0.678, 0.0593], 1e-9)[..., None] ** (1 / 1.2 - 1)
    high = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), high)


def coded(path, signals, transfer, primaries=9):
    tags = {"colorspace": 9 if primaries == 9 else 1, "color_primaries": primaries, "color_trc": transfer}
    frames = [(signal * 65535).round().astype(np.uint16) for signal in signals]
    # With B-frames on, x265 gives a clip of one or two frames decoding times that vary from run to run.
    options = {"qp": "4", "preset": "ultrafast", "bf": "0"}
    return video(path, frames, "libx265", "yuv420p10le", tags=tags, options=options)


@pytest.mark.parametrize(
    ("curve", "transfer", "primaries"),
    [
        (pq, 16, 9),
        (hlg, 18, 9),
        (lambda light: (light @ TO_2020.T) ** (1 / 2.4), 14, 9),
        (lambda light: (light @ TO_P3.T) ** (1 / 2.4), 1, 12),
    ],
    ids=["PQ", "HLG", "BT.2020", "P3"],
)
def test_hdr_and_wide_gamut(curve, transfer, primaries, tmp_path, clip_of):
    source = coded(tmp_path / "a.mp4", [curve((picture(i) / 255) ** 2.4) for i in range(2)], transfer, primaries)
    check_clip(clip_of(source), answer(range(2), tolerance=8))


@pytest.mark.parametrize(("curve", "transfer"), [(pq, 16), (hlg, 18)])
def test_highlights_above_white_stay_apart(curve, transfer, tmp_path, clip_of):
    light = np.ones((64, 96, 3)) * np.repeat([1, 2, 4.5], 32)[:, None]
    white, bright, peak = decode(clip_of(coded(tmp_path / "a.mp4", [curve(light)], transfer)))[0][0, 32, 16::32, 1]
    assert 228 < white < bright - 8 and bright < peak - 3 and peak > 248


def joined(tmp_path, second_size, second_start):
    """Two MPEG-TS recordings end to end."""
    parts = []
    for first, size, start in ((0, (96, 64), 1), (20, second_size, second_start)):
        frames, times = [picture(first + i, *size) for i in range(20)], [start + i / 25 for i in range(20)]
        parts.append(video(tmp_path / "part.ts", frames, times=times, options={"bf": "0"}).read_bytes())
    (tmp_path / "joined.ts").write_bytes(b"".join(parts))
    return tmp_path / "joined.ts"


def test_a_change_of_resolution_part_way(tmp_path, clip_of):
    check_clip(clip_of(joined(tmp_path, (192, 128), 1.8)), answer(range(40)))


def test_a_change_of_shape_needs_a_crop(tmp_path, clip_of):
    source = joined(tmp_path, (96, 72), 1.8)
    with pytest.raises(BadInput, match="changes shape part way, to 96x72; set crop"):
        clip_of(source)
    assert numbers(decode(clip_of(source, crop="3:2"))[0]) == list(range(40))


@pytest.mark.parametrize("restart", [0, 600])
def test_a_clock_that_jumps_is_named(restart, tmp_path, clip_of):
    with pytest.raises(BadInput, match="clock jumps"):
        clip_of(joined(tmp_path, (96, 64), restart))


@pytest.mark.parametrize("name", ["no extension", "a%03d.png", "http:x.m3u8", "-i [a]*?.mp4", "a::b#c.txt"])
def test_any_file_name(name, tmp_path, clip_of):
    (tmp_path / name).write_bytes((DATA / "one_frame.mp4").read_bytes())
    assert clip_of(tmp_path / name).read_bytes() == clip_of(DATA / "one_frame.mp4").read_bytes()


@pytest.mark.parametrize("name", ["bt709.mp4", "rot90.mp4", "anamorphic.mp4", "odd_vp9.webm"])
@pytest.mark.parametrize(("crop", "shape"), [("1:1", (64, 64)), ("16:9", (64, 112)), ("9:16", (112, 64))])
def test_crop_gives_every_clip_one_shape(name, crop, shape, clip_of):
    assert decode(clip_of(DATA / name, size=64, crop=crop, multiple=16, max_frames=1))[0].shape[1:3] == shape


@pytest.mark.parametrize(("name", "kept"), [("anamorphic.mp4", 1 / 2), ("bt709.mp4", 2 / 3)])
def test_crop_keeps_the_centre(name, kept, clip_of):
    frames = decode(clip_of(DATA / name, crop="1:1", max_frames=1))[0]
    assert frames.shape == (1, 128, 128, 3)
    for x in (0.03, 0.2, 0.44, 0.56, 0.8, 0.97):
        column = int((0.5 + (x - 0.5) * kept) * 4)
        assert patch(frames, x, 0.1875).mean(axis=(0, 1, 2)) == pytest.approx(
            EXPECTED[name]["rgb"][column]["rgb"], abs=6
        )


@pytest.mark.parametrize(("multiple", "size", "shape"), [(1, 51, (52, 78)), (3, 50, (48, 72)), (64, 16, (64, 128))])
def test_sides_are_even_multiples(multiple, size, shape, clip_of):
    assert decode(clip_of(DATA / "one_frame.mp4", size=size, multiple=multiple))[0].shape[1:3] == shape
