"""What can't be used fails with its cause, and leaves no clip."""

import errno
import io
import socket
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from pipeline import storage
from pipeline.config import ClipSpec
from pipeline.errors import BadInput, StorageError
from pipeline.video import limits
from pipeline.video.ingest import estimate, ingest
from tests.video.awkward import BAD, DATA
from tests.video.make import video

CAUSES = {
    "truncated_no_moov.mp4": "truncated",
    "truncated.mkv": "truncated",
    "audio_only.mp4": "only audio",
    "zero_bytes.mp4": "empty",
}


def noise(count):
    return list(np.random.default_rng(0).integers(0, 256, (count, 64, 96, 3), np.uint8))


@pytest.fixture
def refused(tmp_path):
    """Checks the refusal, and returns how many frames were decoded first."""

    def check(source, cause, error=BadInput, **spec):
        decoded = []
        with pytest.raises(error, match=cause) as caught:
            ingest(str(source), tmp_path / "clip.mp4", ClipSpec(**spec), lambda: decoded.append(1))
        assert "\n" not in str(caught.value) and not (tmp_path / "clip.mp4").exists()
        return len(decoded)

    return check


@pytest.mark.parametrize("name", BAD)
def test_awkward_file(name, refused):
    refused(DATA / name, CAUSES[name])
    with pytest.raises(BadInput, match=CAUSES[name]):
        estimate(str(DATA / name), ClipSpec())


def test_a_missing_file(tmp_path, refused):
    refused(tmp_path / "absent.mp4", "absent", FileNotFoundError)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi", "ts", "flv", "wmv", "mxf", "gif"])
def test_a_download_that_stopped(suffix, tmp_path, refused):
    codec = {"gif": ("gif", "rgb8"), "wmv": ("wmv2",), "mxf": ("mpeg2video",)}.get(suffix, ())
    muxer = {"movflags": "faststart"} if suffix == "mp4" else {}
    source = video(tmp_path / f"a.{suffix}", noise(30), *codec, muxer=muxer, options={"preset": "ultrafast"})
    whole = source.read_bytes()
    # The last twentieth of this MXF file is a footer, without which every frame still plays.
    for share in (0.01, 0.5, 0.9 if suffix == "mxf" else 0.98):
        source.write_bytes(whole[: int(len(whole) * share)])
        refused(source, "truncated|damaged")


@pytest.mark.parametrize(
    ("name", "codec", "marker", "extra"),
    [
        ("a.mp4", (), b"moof", {"muxer": {"movflags": "frag_keyframe+dash+global_sidx+skip_trailer"}}),
        ("a.mp4", (), b"moof", {"muxer": {"movflags": "frag_keyframe+dash+global_sidx"}, "sound": {}}),
        ("a.apng", ("apng", "rgb24"), b"fcTL", {}),
    ],
)
def test_a_download_that_stopped_between_two_parts(name, codec, marker, extra, tmp_path, refused):
    source = video(tmp_path / name, 30, *codec, options={"g": "5"}, **extra)
    assert ingest(str(source), tmp_path / "whole.mp4", ClipSpec()).frames == 30
    whole = source.read_bytes()
    source.write_bytes(whole[: whole.rindex(marker) - 4])
    refused(source, "truncated")


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi", "ts"])
@pytest.mark.parametrize("hole", [(0.4, 0.5), (0.4, 1)], ids=["middle", "tail"])
def test_a_download_with_a_hole(suffix, hole, tmp_path, refused):
    muxer = {"mp4": {"movflags": "faststart"}, "mkv": {"cluster_time_limit": "200"}}.get(suffix, {})
    source = video(tmp_path / f"a.{suffix}", noise(50), muxer=muxer, options={"g": "5", "preset": "ultrafast"})
    data = bytearray(source.read_bytes())
    start, end = (int(len(data) * share) for share in hole)
    data[start:end] = bytes(end - start)
    source.write_bytes(data)
    refused(source, "damaged")


@pytest.mark.parametrize("suffix", ["mkv", "flv"])
def test_damage_that_swallows_whole_frames(suffix, tmp_path, refused):
    source = video(tmp_path / f"a.{suffix}", noise(30), options={"g": "1", "preset": "ultrafast"})
    with av.open(str(source)) as container:
        packets = list(container.demux(video=0))
    data = bytearray(source.read_bytes())
    start = packets[14].pos - 4
    data[start : start + 40] = bytes(40)
    source.write_bytes(data)
    refused(source, "damaged")


POSERS = {
    "hls.m3u8": "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXT-X-MEDIA-SEQUENCE:0\n#EXTINF:1,\n{target}\n#EXT-X-ENDLIST\n",
    "concat.mp4": "ffconcat version 1.0\nfile {target}\n",
    "dash.mpd": '<MPD xmlns="urn:mpeg:dash:schema:mpd:2011" profiles="urn:mpeg:dash:profile:isoff-on-demand:2011">'
    '<Period><AdaptationSet contentType="video"><Representation id="1"><BaseURL>{target}</BaseURL>'
    "</Representation></AdaptationSet></Period></MPD>",
    "page.mp4": "<!DOCTYPE html><title>Sign in</title>",
}


@pytest.mark.parametrize("name", POSERS)
def test_a_playlist_opens_nothing(name, tmp_path, refused, monkeypatch):
    monkeypatch.chdir(tmp_path)
    other = video(tmp_path / "other.ts")
    with socket.create_server(("127.0.0.1", 0)) as server:
        for target in (other.name, other, f"http://127.0.0.1:{server.getsockname()[1]}/other.ts"):
            (tmp_path / name).write_text(POSERS[name].format(target=target))
            refused(tmp_path / name, "not a video")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
@pytest.mark.parametrize(("failure", "raised"), [(StorageError("gone"), "gone"), (OSError(errno.EIO, "bad"), "bad")])
def test_a_failure_of_any_read_is_a_storage_error(suffix, failure, raised, tmp_path, refused, monkeypatch):
    source = video(tmp_path / f"a.{suffix}", noise(30), sound={}, options={"preset": "ultrafast"})

    class Failing(io.BytesIO):
        reads, fail_at = 0, None

        def read(self, count=-1):
            Failing.reads += 1
            if Failing.reads == Failing.fail_at:
                raise failure
            return super().read(count)

    monkeypatch.setattr(storage, "open_read", lambda _: Failing(source.read_bytes()))
    ingest(str(source), tmp_path / "whole.mp4", ClipSpec(size=16))
    assert Failing.reads > 5
    for fail_at in range(1, Failing.reads + 1):
        Failing.reads, Failing.fail_at = 0, fail_at
        refused(source, raised, StorageError, size=16)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk(tmp_path):
    (tmp_path / "clip.mp4").symlink_to("/dev/full")
    with pytest.raises(OSError) as caught:
        ingest(str(DATA / "bt709.mp4"), tmp_path / "clip.mp4", ClipSpec())
    assert caught.value.errno == errno.ENOSPC


def test_too_many_pixels(tmp_path, refused):
    Image.new("1", (7000, 7000)).save(tmp_path / "1.png")
    assert refused(tmp_path, "7000x7000; the limit") == 0
    assert refused(DATA / "bt709.mp4", "the clip would be 9000x6000", size=6000) == 1


def test_too_many_pixels_in_a_compressed_stream(tmp_path, refused):
    picture = io.BytesIO()
    Image.new("1", (9000, 9000)).save(picture, "png")
    with av.open(str(tmp_path / "a.mov"), "w") as container:
        stream = container.add_mux_stream("png", 25, width=9000, height=9000)
        packet = av.Packet(picture.getvalue())
        packet.stream, packet.pts, packet.dts, packet.duration, packet.is_keyframe = stream, 0, 0, 1, True
        container.mux(packet)
    assert refused(tmp_path / "a.mov", "limit") == 0


def test_too_many_bytes(tmp_path, refused):
    with (tmp_path / "a.mp4").open("wb") as sparse:
        sparse.truncate(limits.MAX_BYTES + 1)
    assert refused(tmp_path / "a.mp4", "bytes; the limit") == 0


def test_too_many_frames_whether_or_not_the_header_says(tmp_path, refused, clip_of, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FRAMES", 20)
    assert refused(DATA / "bt709.mp4", "over 20 frames") == 1
    assert refused(video(tmp_path / "live.mkv", 60, muxer={"live": "1"}), "over 20 frames") < 30
    assert clip_of(DATA / "bt709.mp4", max_frames=20).exists()


def test_too_long(tmp_path, refused):
    refused(video(tmp_path / "a.mkv", 2, times=[0, 5 * 3600]), "over 4 hours")


def test_a_sliver_needs_a_crop(tmp_path, refused, clip_of):
    source = video(tmp_path / "a.mp4", [np.zeros((16, 400, 3), np.uint8)])
    assert refused(source, "400x16; the limit is 8 to 1", size=512) == 1
    assert clip_of(source, crop="1:1").exists()


def test_a_slanted_picture(tmp_path, refused):
    refused(video(tmp_path / "a.mp4", prepare=lambda stream: stream.set_display_rotation(30)), "quarter turns")
