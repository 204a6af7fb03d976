"""Frames a second of the presets and of three baselines, on Stable Diffusion 1.5's architecture with random weights.

A: the paper written the obvious way. B: stock diffusers with no editing control. C: B compiled, channels last.
"""

import argparse
import copy
import gc
import platform
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from benchmarks import stock
from benchmarks.checkpoints import random_stable_diffusion
from benchmarks.reference import Reference
from pipeline.infusion.backbone import Backbone
from pipeline.infusion.denoising import Edit
from pipeline.infusion.editor import Editor, FrameArray, Pixels
from pipeline.infusion.method import PRESETS, Method
from pipeline.miniature.world import draw, random_scene

SOURCE = "a silver jeep driving down a curvy road in the countryside"
EDITS = [SOURCE.replace("silver jeep", car) for car in ("Porsche car", "red bus", "tractor", "police car")]
CONTENDERS = ["B", "A", "C", *PRESETS, "quality x4"]
Job = Callable[[Pixels], object]


def in_batches(job: Callable[[torch.Tensor], object]) -> Job:
    """At the largest batch that fits, found by halving."""
    batch = 1 << 20

    def run(frames: Pixels) -> None:
        nonlocal batch
        while True:
            try:
                for part in torch.from_numpy(frames).split(batch):
                    job(part)
                return
            except torch.OutOfMemoryError:
                if (batch := min(batch, len(frames)) // 2) == 0:
                    raise
            gc.collect()

    return run


def contender(name: str, pipe: Any, device: torch.device, share: float, compiled: bool) -> Job:
    """`share` scales every step count. Each control costs the same whatever its masks cover."""
    dtype, steps = torch.float16 if device.type == "cuda" else torch.float32, round(50 * share)
    pipe.to(device, dtype)
    if name == "A":
        return in_batches(partial(Reference(pipe).edit, source=SOURCE, edit=EDITS[0], steps=steps))
    if name == "C":
        for model in (pipe.unet, pipe.vae.encoder, pipe.vae.decoder):
            model.to(memory_format=torch.channels_last).compile()
    if name in ("B", "C"):
        return in_batches(
            lambda x: stock.sample(pipe, stock.invert(pipe, x, SOURCE, steps), EDITS[0], steps, "pt").cpu()
        )
    preset, _, count = name.partition(" x")
    method = Method(**PRESETS[preset] | {"steps": round(Method(**PRESETS[preset]).steps * share)})
    backbone = Backbone(pipe, device)
    if compiled:
        backbone.compile()
    return lambda x: Editor(
        backbone, FrameArray(x), SOURCE, [Edit(p, method) for p in EDITS[: int(count or 1)]]
    ).videos()


def count_work(name: str, pipe: Any, device: torch.device, share: float, frame: Pixels) -> tuple[int, int]:
    """U-Net passes and floating-point operations for one frame, counted in an eager run."""
    job, batches = contender("B" if name == "C" else name, pipe, device, share, compiled=False), []
    pipe.unet.conv_in.register_forward_hook(lambda _module, _inputs, output: batches.append(len(output)))
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        job(frame)
    return sum(batches), counter.get_total_flops()


def seconds(job: Callable[[], object]) -> float:
    began = time.perf_counter()
    job()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - began


def matrix_rate(device: torch.device) -> float:
    side, dtype = (8192, torch.float16) if device.type == "cuda" else (1024, torch.float32)
    x = torch.randn(side, side, device=device, dtype=dtype)
    return 10 * 2 * side**3 / min(seconds(lambda: [x @ x for _ in range(10)]) for _ in range(3))


def main() -> None:
    on_gpu = torch.cuda.is_available()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=24 if on_gpu else 4)
    parser.add_argument("--size", type=int, nargs=2, default=[512, 512] if on_gpu else [128, 128], metavar=("W", "H"))
    parser.add_argument("--shrink", type=int, default=1 if on_gpu else 8, help="divide every width by this")
    parser.add_argument("--steps-share", type=float, default=1.0, help="0.2 times a few steps of each phase")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--memory-gb", type=float, help="cap the GPU's memory")
    parser.add_argument("--compile", action=argparse.BooleanOptionalAction, default=on_gpu, help="for the presets")
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, default=CONTENDERS, help="the first is the baseline")
    args = parser.parse_args()
    device = torch.device("cuda", 0) if on_gpu else torch.device("cpu")
    if args.memory_gb:
        torch.cuda.set_per_process_memory_fraction(args.memory_gb * 2**30 / torch.cuda.mem_get_info()[1])
    pipe, frames = random_stable_diffusion(args.shrink), draw(random_scene(0), args.frames, *args.size[::-1])[0]

    hardware = (
        torch.cuda.get_device_name() if on_gpu else f"{platform.machine()} CPU, {torch.get_num_threads()} threads"
    )
    print(f"{hardware}; matrix rate {matrix_rate(device) / 1e12:.3g} TFLOP/s; {vars(args)}\n")
    print(f"| | Seconds a frame | Speed against {args.only[0]} | Passes a frame | TFLOP/s | Peak GB | Warm-up, s |")
    print("|---" * 7 + "|")
    baseline = None
    for name in args.only:
        passes, operations = count_work(name, copy.deepcopy(pipe), device, args.steps_share, frames[:1])
        gc.collect()
        job = partial(contender(name, copy.deepcopy(pipe), device, args.steps_share, args.compile), frames)
        first = seconds(job)
        if on_gpu:
            torch.cuda.reset_peak_memory_stats()
        warm = statistics.median(seconds(job) for _ in range(args.repeats))
        baseline = baseline or warm
        peak = f"{torch.cuda.max_memory_allocated() / 2**30:.1f}" if on_gpu else ""
        each = warm / len(frames)
        figures = f"{each:.3f} | {baseline / warm:.2f}× | {passes} | {operations / each / 1e12:.3g}"
        print(f"| {name} | {figures} | {peak} | {max(0, first - warm):.0f} |", flush=True)
        del job


if __name__ == "__main__":
    main()
