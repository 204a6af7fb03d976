"""Frames a second of the presets and of three baselines, on Stable Diffusion 1.5's architecture with random weights.

A: the paper written the obvious way. B: stock diffusers with no editing control. C: B compiled, channels last.
"""

import argparse
import gc
import platform
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import diffusers
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks import stock
from benchmarks.checkpoints import random_stable_diffusion
from benchmarks.reference import Reference
from pipeline.infusion.backbone import Backbone
from pipeline.infusion.denoising import Edit
from pipeline.infusion.editor import Editor, FrameArray, Pixels
from pipeline.infusion.memory import LARGEST_WINDOW
from pipeline.infusion.method import PRESETS, Method
from pipeline.miniature.world import draw, random_scene

SOURCE = "a silver jeep driving down a curvy road in the countryside"
EDITS = [SOURCE.replace("silver jeep", car) for car in ("Porsche car", "red bus", "tractor", "police car")]
CONTENDERS = ["B", "A", "C", *PRESETS, "quality x4"]
# Enough to meet every shape and nearly every control.
WARM_UP_SHARE = 0.1
Job = Callable[[Pixels, float], object]
"""Takes frames, and a share that scales every step count."""


def in_batches(job: Callable[[torch.Tensor, int], object]) -> Job:
    """At the largest batch that fits, up to the presets' own, found by halving."""
    batch = LARGEST_WINDOW["cuda"]

    def run(frames: Pixels, share: float) -> None:
        nonlocal batch
        while True:
            try:
                for part in torch.from_numpy(frames).split(batch):
                    job(part, round(50 * share))
                return
            except torch.OutOfMemoryError:
                if (batch := min(batch, len(frames)) // 2) == 0:
                    raise
            gc.collect()

    return run


def contender(name: str, pipe: Any, compiled: bool) -> Job:
    """Each control costs the same whatever its masks cover."""
    if name == "A":
        reference = Reference(pipe)
        return in_batches(lambda x, steps: reference.edit(x, SOURCE, EDITS[0], steps)[1].cpu())
    if name == "C":
        for model in (pipe.unet, pipe.vae.encoder, pipe.vae.decoder):
            model.to(memory_format=torch.channels_last).compile(dynamic=False)
    if name in ("B", "C"):
        return in_batches(lambda x, n: stock.sample(pipe, stock.invert(pipe, x, SOURCE, n), EDITS[0], n, "pt").cpu())
    preset, _, count = name.partition(" x")
    backbone = Backbone(pipe, pipe.device)
    if compiled:
        backbone.compile()

    def run(frames: Pixels, share: float) -> object:
        method = Method(**PRESETS[preset] | {"steps": round(Method(**PRESETS[preset]).steps * share)})
        edits = [Edit(prompt, method) for prompt in EDITS[: int(count or 1)]]
        return Editor(backbone, FrameArray(frames), SOURCE, edits).videos()

    return run


def count_operations(shrink: int, width: int, height: int) -> dict[str, int]:
    """Of the stock layers, for one frame. Fusion's second attentions are not counted as work."""
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        pipe = random_stable_diffusion(shrink)
        latents = pipe.vae.encoder(torch.empty(1, 3, height, width))[:, :4]
        pipe.vae.decoder(pipe.unet(latents, 0, torch.empty(1, 77, pipe.unet.config.cross_attention_dim)).sample)
    counts = counter.get_flop_counts()
    totals = {name: sum(counts[name].values()) for name in ("Encoder", "UNet2DConditionModel", "Decoder")}
    return totals | {"key frame": sum(ops[torch.ops.aten.bmm] for at, ops in counts.items() if at.endswith("attn1"))}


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


def measure(name: str, pipe: Any, frames: Pixels, args: argparse.Namespace) -> tuple[float, int, float]:
    """Seconds a frame, U-Net passes a frame, and the seconds that a first run takes on top."""
    job, batches = contender(name, pipe, args.compile), []
    pipe.unet.register_forward_pre_hook(torch.compiler.disable(lambda _, inputs: batches.append(len(inputs[0]))))
    cold, warm = (seconds(partial(job, frames, WARM_UP_SHARE)) for _ in range(2))
    batches.clear()
    if torch.cuda.is_available():
        torch.cuda.reset_peak_memory_stats()
    whole = statistics.median(seconds(partial(job, frames, args.steps_share)) for _ in range(args.repeats))
    return whole / len(frames), sum(batches) // (args.repeats * len(frames)), max(0, cold - warm)


def main() -> None:
    on_gpu = torch.cuda.is_available()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=24 if on_gpu else 2)
    parser.add_argument("--size", type=int, nargs=2, default=[512, 512] if on_gpu else [128, 128], metavar=("W", "H"))
    parser.add_argument("--shrink", type=int, default=1, help="divide every width by this")
    parser.add_argument("--steps-share", type=float, default=1 if on_gpu else 0.2, help="0.2: a few of each phase")
    parser.add_argument("--repeats", type=int, default=3 if on_gpu else 1)
    parser.add_argument("--memory-gb", type=float, help="cap the GPU's memory")
    parser.add_argument("--compile", action=argparse.BooleanOptionalAction, default=on_gpu, help="for the presets")
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, default=CONTENDERS, help="the first is the baseline")
    args = parser.parse_args()
    diffusers.logging.set_verbosity_error()
    device = torch.device("cuda", 0) if on_gpu else torch.device("cpu")
    if args.memory_gb:
        torch.cuda.set_per_process_memory_fraction(args.memory_gb * 2**30 / torch.cuda.mem_get_info()[1])
    frames, counted = draw(random_scene(0), args.frames, *args.size[::-1])[0], count_operations(args.shrink, *args.size)

    hardware = (
        torch.cuda.get_device_name() if on_gpu else f"{platform.machine()} CPU, {torch.get_num_threads()} threads"
    )
    print(
        f"{hardware}, torch {torch.__version__}; matrix rate {matrix_rate(device) / 1e12:.3g} TFLOP/s\n{vars(args)}\n"
    )
    print(f"| | Seconds a frame | Speed against {args.only[0]} | Passes a frame | TFLOP/s | Peak GB | Warm-up, s |")
    print("|---" * 7 + "|")
    baseline = None
    for name in args.only:
        with device:
            pipe = random_stable_diffusion(args.shrink).to(torch.float16 if on_gpu else torch.float32)
        each, passes, warm_up = measure(name, pipe, frames, args)
        one_pass = counted["UNet2DConditionModel"] + (0 if name in ("B", "C") else counted["key frame"])
        operations = counted["Encoder"] + passes * one_pass + int(name.partition(" x")[2] or 1) * counted["Decoder"]
        baseline = baseline or each
        peak = f"{torch.cuda.max_memory_allocated() / 2**30:.1f}" if on_gpu else ""
        figures = f"{each:.3f} | {baseline / each:.2f}× | {passes} | {operations / each / 1e12:.3g}"
        print(f"| {name} | {figures} | {peak} | {warm_up:.0f} |", flush=True)
        del pipe
        gc.collect()
        torch.cuda.empty_cache()


if __name__ == "__main__":
    main()
