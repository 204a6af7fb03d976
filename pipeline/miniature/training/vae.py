"""The miniature's autoencoder: 64 pixels to 16 latents a side."""

from pathlib import Path

import torch
from diffusers import AutoencoderKL
from torch import Tensor
from torch.nn.functional import mse_loss

from pipeline.miniature.training.loop import fit, signed, training_set
from pipeline.miniature.world import SIZE


def train(folder: Path, steps: int = 1500) -> None:
    _, pictures, _ = training_set(6000)
    vae = AutoencoderKL(
        down_block_types=("DownEncoderBlock2D",) * 3,
        up_block_types=("UpDecoderBlock2D",) * 3,
        block_out_channels=(16, 16, 32),
        norm_num_groups=4,
        sample_size=SIZE,
        mid_block_add_attention=False,
    ).to(memory_format=torch.channels_last)

    def loss_at(_: int) -> Tensor:
        batch = signed(pictures[torch.randint(len(pictures), (6,))])
        latents = vae.encode(batch).latent_dist.mode()
        # Fixed noise and a small pull to zero keep the latent space smooth and centred.
        decoded = vae.decode(latents + 0.05 * torch.randn_like(latents)).sample
        return (
            mse_loss(decoded, batch) + 3e-4 * latents.square().mean() + 1e-3 * latents.mean((0, 2, 3)).square().mean()
        )

    fit(vae, loss_at, steps, rate=4e-3)
    with torch.no_grad():
        latents = vae.encode(signed(pictures[:256])).latent_dist.mode()
    vae.register_to_config(scaling_factor=round(1 / latents.std().item(), 4))
    vae.to(memory_format=torch.contiguous_format).half().save_pretrained(folder / "diffusion" / "vae")


def refine_decoder(folder: Path, steps: int = 2500) -> None:
    """Sharpen the pictures. The encoder stays as it is, and so does the space that the U-Net learns."""
    _, pictures, _ = training_set(3000)
    vae = AutoencoderKL.from_pretrained(folder / "diffusion" / "vae", dtype=torch.float32)
    vae.to(memory_format=torch.channels_last)
    with torch.no_grad():
        latents = torch.cat([vae.encode(signed(x)).latent_dist.mode() for x in pictures.split(32)])

    def loss_at(_: int) -> Tensor:
        picked = torch.randint(len(pictures), (6,))
        noisy = latents[picked] + 0.01 * torch.randn_like(latents[picked])
        return mse_loss(vae.decode(noisy).sample, signed(pictures[picked]))

    fit(vae.decoder, loss_at, steps)
    vae.to(memory_format=torch.contiguous_format).half().save_pretrained(folder / "diffusion" / "vae")
