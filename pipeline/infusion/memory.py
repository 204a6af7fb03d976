"""How many frames fit in a window."""

from collections.abc import Sequence

import psutil
import torch

from pipeline.infusion.backbone import VAE_PIXELS, Backbone
from pipeline.infusion.layout import Layout
from pipeline.infusion.method import Method

# Past these, a larger batch is no faster.
LARGEST_WINDOW = {"cuda": 32, "cpu": 16}
# A guided U-Net pass and a VAE pass at their peaks, in feature maps of their finest level.
UNET_MAPS, VAE_MAPS = 80, 12
# Left for fragmentation.
SPARE_SHARE = 0.08


def free_bytes(device: torch.device) -> float:
    if device.type != "cuda":
        return float(psutil.virtual_memory().available) / 2
    free, total = torch.cuda.mem_get_info(device)
    allowed = total * torch.cuda.get_per_process_memory_fraction(device)
    usable = min(free + torch.cuda.memory_reserved(device), allowed)
    return usable * (1 - SPARE_SHARE) - torch.cuda.memory_allocated(device)


def window_size(backbone: Backbone, layout: Layout, methods: Sequence[Method], frames: int, free: float) -> int:
    """The size that splits a clip into the fewest equal windows that fit in `free` bytes."""
    read = layout.read_by(methods)
    cached = sum(layout.elements(site) for _, site in read)
    per_frame = cached + UNET_MAPS * max(map(layout.elements, layout.sites))
    key_frames = sum(layout.elements(site) for _, site in read if site.kind == "self")
    room = (
        free / backbone.dtype.itemsize - VAE_MAPS * VAE_PIXELS * backbone.vae.config.block_out_channels[0] - key_frames
    )

    largest = LARGEST_WINDOW[backbone.device.type]
    if frames <= min(largest, room // per_frame) and methods[0].key_frame != "middle":
        return frames
    passes = max(method.passes()[0] for method in methods) + sum(method.passes()[1] for method in methods)
    carried = passes * sum(layout.elements(site) for site in layout.sites if site.kind == "self")
    fits = max(1, min(largest, int((room - carried) // per_frame)))
    windows = -(-frames // fits)
    return -(-frames // windows)
