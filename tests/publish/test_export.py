import datetime
import io
import json
import shutil
from collections import Counter
from pathlib import Path

import av
import datasets
import numpy as np
import pyarrow.parquet as pq
import pytest
import webdataset

from pipeline import cli, storage
from pipeline.errors import InfusionError, UsageError
from pipeline.publish.export import export
from pipeline.publish.samples import SPLITS, split_of
from pipeline.publish.selection import Thresholds
from tests.publish.support import decode, edit, finish

both_formats = pytest.mark.parametrize("format", ["videofolder", "webdataset"])
OPTIONS = {"validation": 0.25, "test": 0.25, "shard_bytes": 20_000, "map_tasks": map}
STRICT = Thresholds(min_directional_similarity=0.5)


@pytest.fixture
def out(tmp_path):
    return str(tmp_path / "out")


@pytest.fixture
def rows(out):
    """Twelve good edits of six videos, of which only the first video's pass STRICT, then two bad rows."""
    rows = [edit(out, seed, colour) for seed in range(6) for colour in ("blue", "white")]
    rows[0]["directional_similarity"] = rows[1]["directional_similarity"] = 0.6
    rows += [edit(out, 0, "yellow", unsafe=True), {"status": "failed", "error": "no such file"}]
    finish(out, rows)
    return rows


def load(folder, format):
    """Split to (row, source, edit), by the library that a user would take."""
    if format == "webdataset":
        shards = {split: sorted(map(str, folder.glob(f"{split}/*.tar"))) for split in SPLITS}
        return {
            split: [
                (json.loads(pair["json"]), io.BytesIO(pair["source.mp4"]), io.BytesIO(pair["edited.mp4"]))
                for pair in webdataset.WebDataset(files, shardshuffle=False)
            ]
            for split, files in shards.items()
            if files
        }
    loaded = datasets.load_dataset(str(folder), cache_dir=str(folder.parent / "cache"))
    loaded = loaded.cast_column("source", datasets.Video(decode=False))
    loaded = loaded.cast_column("edited", datasets.Video(decode=False))
    return {split: [(row, row["source"]["path"], row["edited"]["path"]) for row in loaded[split]] for split in loaded}


def contents(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def never(function, items):
    raise AssertionError("there should be no work")


@both_formats
def test_pairs_load_frame_for_frame(out, rows, tmp_path, format):
    counts = export(out, str(tmp_path / "set"), format, **OPTIONS)
    loaded, expected = load(tmp_path / "set", format), {row["id"]: row for row in rows[:12]}
    assert counts == {split: len(loaded.get(split, [])) for split in SPLITS}
    for split, pairs in loaded.items():
        for row, source, edited in pairs:
            original = expected.pop(row["id"])
            assert (row["edit_prompt"], split) == (original["edit_prompt"], split_of(original["video"], 0.25, 0.25))
            assert decode(source) == decode(f"{out}/{original['source_video']}")
            assert decode(edited) == decode(f"{out}/{original['edited_video']}")
    assert not expected
    verdicts = pq.read_table(tmp_path / "set/verdicts.parquet")
    assert verdicts["rejection"].to_pylist() == [None] * 12 + ["unsafe", "failed"]
    assert Counter(verdicts["split"].drop_null().to_pylist()) == Counter(counts)


def test_datasets_loads_shards_whose_first_rows_are_null(out, rows, tmp_path):
    rows[11]["psnr_outside_mask"] = 31.5
    export(finish(out, rows), str(tmp_path / "set"), "webdataset", validation=0, test=0, map_tasks=map)
    pairs = datasets.load_dataset(str(tmp_path / "set"), split="train", cache_dir=str(tmp_path / "cache"))
    assert [row["psnr_outside_mask"] for row in pairs["json"]] == [None] * 11 + [31.5]
    assert isinstance(pairs.features["edited.mp4"], datasets.Video)


@both_formats
def test_a_rerun_leaves_what_a_fresh_export_would_and_the_users_files(out, rows, tmp_path, format):
    kept, fresh = tmp_path / "set", tmp_path / "fresh"
    other = "webdataset" if format == "videofolder" else "videofolder"
    export(out, str(kept), other, **OPTIONS)
    for more, thresholds in (([], Thresholds()), ([], STRICT), ([edit(out, 7)], Thresholds())):
        finish(out, rows + more)
        shutil.rmtree(fresh, ignore_errors=True)
        for folder in (kept, fresh):
            storage.write(f"{folder}/train/mine.txt", b"mine")
            export(out, str(folder), format, thresholds, **OPTIONS)
        assert contents(kept) == contents(fresh)
        assert (kept / "train/mine.txt").read_text() == "mine"
    export(out, str(kept), format, **OPTIONS | {"map_tasks": never})


@both_formats
def test_an_interrupted_export_resumes(out, rows, tmp_path, format):
    written = []

    def one_file_then_die(function, tasks):
        function(tasks[0][:1])
        written.append(tasks[0][0][0])
        raise KeyboardInterrupt

    def the_rest(function, tasks):
        assert written[0] not in [path for task in tasks for path, _ in task]
        return map(function, tasks)

    with pytest.raises(KeyboardInterrupt):
        export(out, str(tmp_path / "set"), format, **OPTIONS | {"map_tasks": one_file_then_die})
    export(out, str(tmp_path / "set"), format, **OPTIONS | {"map_tasks": the_rest})
    export(out, str(tmp_path / "fresh"), format, **OPTIONS)
    assert contents(tmp_path / "set") == contents(tmp_path / "fresh")


def test_files_that_no_export_wrote_are_safe(out, rows, tmp_path):
    storage.write(f"{tmp_path}/set/README.md", b"mine")
    with pytest.raises(UsageError, match=r"README\.md that no export wrote"):
        export(out, f"{tmp_path}/set", "videofolder", map_tasks=never)
    assert contents(tmp_path / "set") == {"README.md": b"mine"}
    storage.write(f"{tmp_path}/other/.infusion-export.json", b'{"files": ["../set/README.md"]}')
    with pytest.raises(UsageError, match="damaged"):
        export(out, f"{tmp_path}/other", "videofolder", map_tasks=never)


def test_a_lost_or_damaged_video_is_an_error(out, rows, tmp_path):
    Path(out, rows[0]["edited_video"]).write_bytes(b"not a video")
    with pytest.raises(InfusionError, match=r"1 of the dataset's files .*/edits/0blue\.mp4 is damaged"):
        export(out, f"{tmp_path}/set", "videofolder", map_tasks=map)
    assert not list(tmp_path.glob("set/*/metadata.parquet"))
    Path(out, rows[0]["edited_video"]).unlink()
    with pytest.raises(InfusionError, match=r"edits/0blue\.mp4 is in the results but no longer exists"):
        export(out, f"{tmp_path}/set", "videofolder", map_tasks=never)


def test_nothing_kept_is_an_empty_dataset(out, rows, tmp_path):
    counts = export(out, f"{tmp_path}/set", "webdataset", Thresholds(min_image_similarity=1), map_tasks=never)
    assert counts == {"train": 0, "validation": 0, "test": 0}
    assert "| too unlike the source | 12 |" in (tmp_path / "set/README.md").read_text()


def test_splits_follow_the_shares_and_ignore_signatures():
    videos = [f"https://example.com/{n}.mp4" for n in range(4000)]
    splits = [split_of(video, 0.1, 0.2) for video in videos]
    assert [splits.count(name) / 4000 for name in SPLITS] == pytest.approx([0.7, 0.1, 0.2], abs=0.02)
    assert splits == [split_of(f"{video}?expires=1", 0.1, 0.2) for video in videos]
    assert [split == "test" for split in splits] == [split_of(video, 0.5, 0.2) == "test" for video in videos]


def test_cuts_of_one_video_share_a_split(out, tmp_path):
    finish(out, [edit(out, seed, video="/clips/long.mp4") for seed in range(6)])
    assert sorted(export(out, f"{tmp_path}/set", "videofolder", **OPTIONS).values()) == [0, 0, 6]


@both_formats
def test_users_text_stays_text_and_secrets_stay_out(out, tmp_path, format):
    url = "https://me:hunter2@example.com/a.mp4?signature=hunter2"
    carried = {"source": url, "split": "x", "raw_file_name": "../a", "links": [url], "day": datetime.date(2026, 1, 2)}
    finish(out, [edit(out, 0, id="../../a.b", video=url, weight=float("nan"), **carried)] * 2)
    export(out, f"{tmp_path}/set", format, Thresholds(best_only=False), map_tasks=map)
    ((first, second),) = load(tmp_path / "set", format).values()
    row = first[0]
    assert row["key"] != second[0]["key"]
    assert [row[name] for name in ("id", "split_", "raw_file_name_")] == ["../../a.b", "x", "../a"]
    assert row["video"] == row["source_"] == row["links"][0] == "https://example.com/a.mp4"
    assert "hunter2" not in str(pq.read_table(tmp_path / "set/verdicts.parquet").to_pylist())
    card = (tmp_path / "set/README.md").read_text()
    assert "hunter2" not in card
    for line in (r"| scorer | our/\<b\>\|scorer | abc123 |", "| `preset` | fast |", "| kept | 2 |"):
        assert line in card.splitlines()


def test_sound_is_left_out_unless_asked_for(out, tmp_path):
    row = edit(out, 0)
    for path in (Path(out, row["source_video"]), Path(out, row["edited_video"])):
        with av.open(io.BytesIO(path.read_bytes())) as silent, av.open(path, "w") as loud:
            video, sound = loud.add_stream_from_template(silent.streams.video[0]), loud.add_stream("aac", 8000)
            for packet in filter(lambda packet: packet.size, silent.demux()):
                packet.stream = video
                loud.mux(packet)
            hum = av.AudioFrame.from_ndarray(np.full((1, 8000), 0.1, np.float32), "flt", "mono")
            hum.sample_rate = 8000
            loud.mux([*sound.encode(hum), *sound.encode()])
    for options, streams in (({}, 0), ({"audio": True}, 1), ({}, 0)):
        export(finish(out, [row]), f"{tmp_path}/set", "videofolder", map_tasks=map, **options)
        assert [len(av.open(path).streams.audio) for path in tmp_path.glob("set/**/*.mp4")] == [streams] * 2


def test_a_run_that_has_not_ended_can_be_exported(out, tmp_path):
    counts = export(finish(out, [edit(out, 0)], None), f"{tmp_path}/set", "webdataset", map_tasks=map)
    assert sum(counts.values()) == 1
    assert "no record of their models" in (tmp_path / "set/README.md").read_text()


def test_from_a_bucket_to_a_bucket_on_ray(bucket, tmp_path):
    out = finish(f"{bucket}/out", [edit(f"{bucket}/out", seed, directional_similarity=seed / 4) for seed in (1, 3)])
    assert export(out, f"{bucket}/set", "webdataset", test=0, validation=0, shard_bytes=1)["train"] == 2
    assert len(storage.list_folder(f"{bucket}/set/train")) == 2
    export(out, f"{bucket}/set", "webdataset", STRICT, test=0, validation=0, map_tasks=map)
    (shard,) = storage.list_folder(f"{bucket}/set/train")
    storage.write(f"{tmp_path}/train/{shard}", storage.read(f"{bucket}/set/train/{shard}"))
    ((row, _, edited),) = load(tmp_path, "webdataset")["train"]
    assert (row["id"], decode(edited)) == ("3-purple", decode(io.BytesIO(storage.read(f"{out}/edits/3purple.mp4"))))


def test_the_command_says_why_rows_are_left_out(out, rows, tmp_path, capsys):
    options = ["--format", "videofolder", "--keep", "min_directional_similarity=0.9"]
    assert cli.main(["export", out, str(tmp_path / "set"), *options]) == 0
    assert capsys.readouterr().out.splitlines() == [
        "0 train, 0 validation, 0 test",
        "  12 left out: not changed as asked",
        "  1 left out: unsafe",
        "  1 left out: failed",
    ]
