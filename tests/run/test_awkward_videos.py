from pipeline.cli import main
from tests.runs import QUICK_OPTIONS, manifest, results, row
from tests.video.awkward import DATA, EXPECTED, check_clip


def test_every_awkward_video_gives_its_known_answer_through_a_run(tmp_path, worked):
    table = manifest(tmp_path, [row(str(DATA / name)) for name in EXPECTED])
    assert main(["run", table, str(tmp_path / "out"), *QUICK_OPTIONS, "--size", "64", "--steps", "1"]) == 3
    for expected, result in zip(EXPECTED.values(), results(tmp_path / "out"), strict=True):
        if expected == "error":
            assert (result["status"], result["failed_stage"]) == ("failed", "ingest")
            continue
        assert (result["status"], result["frames"]) == ("done", expected["frames"])
        for video in ("source_video", "edited_video", "mask_video"):
            check_clip(tmp_path / "out" / result[video], expected, 64, multiple=4, pictures=video == "source_video")
