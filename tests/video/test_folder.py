import numpy as np
import pytest
from PIL import Image

from pipeline.config import ClipSpec
from pipeline.errors import BadInput
from pipeline.video.folder import frame_names
from pipeline.video.ingest import ClipInfo, estimate
from tests.video.awkward import check_clip, decode
from tests.video.make import answer, picture


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "frames").mkdir()
    for i in range(12):
        Image.fromarray(picture(i)).save(
            tmp_path / "frames" / f"{i}.{['png', 'JPG', 'bmp', 'tif'][i % 4]}",
            **({"quality": 98} if i % 4 == 1 else {}),
        )
    return tmp_path / "frames"


def test_natural_order_without_stray_files(folder, clip_of):
    for stray in ("._3.png", ".DS_Store", "Thumbs.db", "notes.txt", "cover.jpg", "contact sheet 1.png"):
        (folder / stray).write_text("stray")
    (folder / "12.png").mkdir()
    check_clip(clip_of(folder), answer(range(12), 24))
    assert estimate(str(folder), ClipSpec()) == ClipInfo(12, 96, 64, 0.5)


def test_fps_sets_the_rate_and_drops_nothing(folder, clip_of):
    check_clip(clip_of(folder, fps=4), answer(range(12), 4))
    check_clip(clip_of(folder, fps=4, start=1, end=2.5), answer(range(4, 10), 4))


def test_names_without_one_pattern_are_all_frames():
    assert frame_names(["b.png", "10 c.png", "a.png", "9 d.png"]) == ["9 d.png", "10 c.png", "a.png", "b.png"]


@pytest.mark.parametrize(
    ("names", "cause"),
    [(["1.png", "2.png", "mask1.png", "mask2.png"], "more than one series"), (["1.png", "01.jpg"], "two images")],
)
def test_an_ambiguous_folder_is_named(names, cause):
    with pytest.raises(BadInput, match=cause):
        frame_names(names)


def test_exif_orientation(tmp_path, clip_of):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(picture(5))).save(tmp_path / "1.jpg", exif=exif, quality=98)
    check_clip(clip_of(tmp_path), answer([5], 24))


def test_sixteen_bits_and_transparency(tmp_path, clip_of):
    Image.fromarray(np.full((16, 16), 50 * 257, np.uint16)).save(tmp_path / "1.png")
    Image.new("RGBA", (16, 16), (255, 0, 0, 0)).save(tmp_path / "2.png")
    assert decode(clip_of(tmp_path))[0][:, 8, 8] == pytest.approx(np.array([[50] * 3, [128] * 3]), abs=1)


def test_a_bad_frame_is_named(folder, clip_of):
    (folder / "4.png").write_bytes((folder / "4.png").read_bytes()[:150])
    with pytest.raises(BadInput, match=r"'4\.png' is truncated"):
        clip_of(folder)


def test_a_folder_without_frames(tmp_path, clip_of):
    with pytest.raises(BadInput, match="no frames"):
        clip_of(tmp_path)
