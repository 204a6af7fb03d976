"""Time and memory to plan a manifest that is 99% done, each row with a video of its own."""

import argparse
import multiprocessing
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pyarrow as pa

from pipeline import storage
from pipeline.config import load_settings
from pipeline.manifest.reading import read_manifest
from pipeline.miniature.demo import SETTINGS
from pipeline.results import METRICS, write_table
from pipeline.run.folder import Memory
from pipeline.run.plan import make_plan
from pipeline.stages.store import edit_path, key_of, mask_path, source_path


def touch(addresses: list[str]) -> None:
    if storage.is_local(addresses[0]):
        for address in addresses:
            Path(address).write_bytes(b"x")
    else:
        storage.locate(addresses[0])[0].pipe(dict.fromkeys(addresses, b"x"), batch_size=64)


def fill(folder: str, rows: int) -> None:
    """An output folder as finished runs leave it, with one-byte videos. Planning reads their names and sizes only."""
    out, videos = f"{folder}/out", [f"{folder}/videos/{row}.mp4" for row in range(rows)]
    for name in ("videos", "out/sources", "out/edits", "out/masks"):
        storage.write(f"{folder}/{name}/made", b"x")
    touch(videos)
    prompts = {"source_prompt": ["a red circle on grass"] * rows, "edit_prompt": ["a blue circle on grass"] * rows}
    write_table(pa.table({"video": videos} | prompts), f"{folder}/manifest.parquet")
    plan = make_plan(read_manifest(f"{folder}/manifest.parquet"), load_settings(**SETTINGS), out, "fill", Memory(out))
    for unit in plan.units[: rows * 99 // 100]:
        (row,), content = unit.rows, key_of(unit.video)
        clip = {"frames": 24, "width": 512, "height": 512, "duration": 1.0, "content": content}
        row.records["ingest"] = clip | {"files": {source_path(content): 1}, "seconds": 1.0}
        unit.catch_up(plan.catalog, plan.context)
        files = {path(row.keys["edit"]): 1 for path in (edit_path, mask_path)}
        row.records["edit"] = {"invert_seconds": 4.0, "unsafe": False, "files": files, "seconds": 12.0}
        unit.catch_up(plan.catalog, plan.context)
        row.records["score"] = {"result": dict.fromkeys(METRICS, 1 / 3), "seconds": 1.0}
    records = (record for row in plan.rows for record in row.records.values())
    touch([f"{out}/{path}" for record in records for path in record.get("files", ())])
    plan.catalog.save(plan.units)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="local, or a URI; it is filled on first use")
    parser.add_argument("--rows", type=int, default=100_000)
    args = parser.parse_args()
    folder = f"{storage.absolute(args.folder)}/{args.rows}"
    if not storage.exists(f"{folder}/out/records/index.parquet"):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(fill, folder, args.rows).result()
    options = [f"--{name}={value}" for name, value in SETTINGS.items()]
    command = [sys.executable, "-m", "jobs.edit", f"{folder}/manifest.parquet", f"{folder}/out", "--dry-run", *options]
    began = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)
    if status:
        sys.exit("planning failed")
    cpu = usage.ru_utime + usage.ru_stime
    print(f"{time.perf_counter() - began:.1f} s, {cpu:.1f} s of CPU, {usage.ru_maxrss / 1024:.0f} MB at the peak")


if __name__ == "__main__":
    main()
