"""Inversion and guided sampling with stock diffusers, and no editing control: the least that any 50-step peer does."""

from typing import Any

import torch
from diffusers import DDIMInverseScheduler, DDIMScheduler
from torch import Tensor


@torch.no_grad()
def invert(pipe: Any, frames: Tensor, prompt: str, steps: int) -> Tensor:
    """uint8 (frame, y, x, RGB) to z_T."""
    scheduler = DDIMInverseScheduler.from_config(pipe.scheduler.config, clip_sample=False)
    scheduler.set_timesteps(steps)
    text = pipe.encode_prompt(prompt, pipe.device, len(frames), False)[0]
    pictures = frames.to(pipe.device, pipe.dtype).permute(0, 3, 1, 2).contiguous() / 127.5 - 1
    latents = pipe.vae.encode(pictures).latent_dist.mean * pipe.vae.config.scaling_factor
    for t in scheduler.timesteps:
        latents = scheduler.step(pipe.unet(latents, t, text).sample, t, latents).prev_sample
    return torch.as_tensor(latents)


def sample(pipe: Any, latents: Tensor, prompt: str, steps: int, output: str = "latent") -> Tensor:
    pipe.scheduler = DDIMScheduler.from_config(pipe.scheduler.config, clip_sample=False)
    pipe.set_progress_bar_config(disable=True)
    options = {"num_images_per_prompt": len(latents), "num_inference_steps": steps, "guidance_scale": 7.5}
    return torch.as_tensor(pipe(prompt, latents=latents, output_type=output, **options).images)
