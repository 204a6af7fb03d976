"""Peak memory of `infusion edit` against the clip's length, with the miniature."""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

from pipeline import storage
from pipeline.miniature.world import draw, random_scene
from pipeline.video.writer import write_video


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `infusion edit`.")
    parser.add_argument("--frames", type=int, nargs="+", default=[64, 640])
    args, options = parser.parse_known_args()
    scene = random_scene(0)
    for frames in args.frames:
        with storage.scratch() as folder:
            write_video(folder / "clip.mp4", draw(scene, frames)[0], 24)
            command = [
                str(Path(sys.executable).with_name("infusion")),
                "edit",
                f"{folder}/clip.mp4",
                "-o",
                f"{folder}/edit.mp4",
            ]
            command += [
                "--model",
                "miniature",
                "--source-prompt",
                scene.caption,
                "--replace",
                f"{scene.ground} -> stone",
            ]
            began = time.perf_counter()
            _, status, usage = os.wait4(subprocess.Popen([*command, *options], stdout=subprocess.DEVNULL).pid, 0)
            if status:
                sys.exit(1)
            print(f"{frames} frames: {time.perf_counter() - began:.0f} s, {usage.ru_maxrss / 1024:.0f} MB at the peak")


if __name__ == "__main__":
    main()
