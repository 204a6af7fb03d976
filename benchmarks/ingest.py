"""Ingest against the ffmpeg command doing the same work, and ten seconds of an hour against a ten-second file.

    python -m benchmarks.ingest [--repeats N]

Needs `ffmpeg` on PATH. Figures are the least CPU time of N runs, over all threads, so a busy machine moves them little.
"""

import argparse
import resource
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path

from pipeline import storage
from pipeline.config import ClipSpec
from pipeline.video.encoder import X264
from pipeline.video.filters import SCALE_FLAGS
from pipeline.video.ingest import estimate, ingest

MIDDLE = 1800


def ffmpeg(*arguments: object) -> None:
    subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, arguments)], check=True)


def cpu_seconds(work: Callable[[], object], repeats: int) -> float:
    def used() -> float:
        usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        return sum(usage.ru_utime + usage.ru_stime for usage in usages)

    def once() -> float:
        before = used()
        work()
        return used() - before

    return min(once() for _ in range(repeats))


def make(path: Path, size: str, seconds: int) -> Path:
    """30 frames a second of H.264 with B-frames and a key frame every two seconds, and stereo AAC."""
    sources = ["-f", "lavfi", "-i", f"testsrc2=s={size}:r=30", "-f", "lavfi", "-i", "sine=r=48000"]
    ffmpeg(*sources, "-t", seconds, "-preset", "veryfast", "-crf", 28, "-g", 60, "-ac", 2, "-colorspace", "bt709", path)
    return path


def same_work(source: Path, destination: Path, spec: ClipSpec) -> None:
    clip = estimate(str(source), spec)
    video = ["-vf", f"scale={clip.width}:{clip.height}:flags={SCALE_FLAGS}:out_color_matrix=bt709", "-c:v", "libx264"]
    video += [part for name, value in X264.items() for part in (f"-{name}:v", value)]
    ffmpeg(
        "-i",
        source,
        *video,
        "-c:a",
        "aac",
        "-aac_coder",
        "fast",
        "-b:a",
        "192k",
        "-movflags",
        "+faststart",
        destination,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    time = partial(cpu_seconds, repeats=parser.parse_args().repeats)
    with storage.scratch() as folder:
        out = folder / "out.mp4"
        short = make(folder / "short.mp4", "640x360", 10)
        print("| Source | Short side | Ingest | ffmpeg | Ratio |\n|---|---|---|---|---|")
        for name, source, size in [
            ("10 s of 360p", short, 360),
            ("5 s of 1080p", make(folder / "hd.mp4", "1920x1080", 5), 512),
        ]:
            ours = time(partial(ingest, str(source), out, ClipSpec(size=size)))
            theirs = time(partial(same_work, source, out, ClipSpec(size=size)))
            print(f"| {name} | {size} | {ours:.2f} s | {theirs:.2f} s | {ours / theirs:.2f} |")
        print("\n| Container | Ten-second file | Ten seconds of an hour | Ratio |\n|---|---|---|---|")
        for suffix in ("mp4", "mkv", "ts"):
            whole, hour = folder / f"whole.{suffix}", folder / f"hour.{suffix}"
            ffmpeg("-i", short, "-c", "copy", whole)
            ffmpeg("-stream_loop", 359, "-i", short, "-c", "copy", hour)
            alone = time(partial(ingest, str(whole), out, ClipSpec()))
            cut = time(partial(ingest, str(hour), out, ClipSpec(start=MIDDLE + 1, end=MIDDLE + 11)))
            print(f"| {suffix} | {alone:.2f} s | {cut:.2f} s | {cut / alone:.2f} |")
            hour.unlink()


if __name__ == "__main__":
    main()
