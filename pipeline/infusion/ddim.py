"""Deterministic DDIM in both directions. Step 0 is the noisiest; level i is where step i starts."""

from typing import Any

from diffusers import DDIMScheduler
from torch import Tensor


class Ddim:
    def __init__(self, checkpoint_config: Any, steps: int) -> None:
        scheduler = DDIMScheduler.from_config(checkpoint_config, timestep_spacing="leading")
        scheduler.set_timesteps(steps)
        self.timesteps: Tensor = scheduler.timesteps
        self.alphas: list[float] = [
            *scheduler.alphas_cumprod[self.timesteps].tolist(),
            scheduler.final_alpha_cumprod.item(),
        ]
        self.predicts_velocity = scheduler.config.prediction_type == "v_prediction"

    def denoise(self, latents: Tensor, prediction: Tensor, step: int) -> Tensor:
        return self._move(latents, self._noise(latents, prediction, step), step, step + 1)

    def invert(self, latents: Tensor, prediction: Tensor, step: int) -> Tensor:
        """Undo a step, given the prediction for its cleaner latents at its own timestep."""
        return self._move(latents, self._noise(latents, prediction, step), step + 1, step)

    def _noise(self, latents: Tensor, prediction: Tensor, step: int) -> Tensor:
        """A velocity is read at the timestep that the U-Net was given, whichever way we go."""
        alpha = self.alphas[step]
        return alpha**0.5 * prediction + (1 - alpha) ** 0.5 * latents if self.predicts_velocity else prediction

    def _move(self, latents: Tensor, noise: Tensor, start: int, end: int) -> Tensor:
        a, b = self.alphas[start], self.alphas[end]
        clean = (latents - (1 - a) ** 0.5 * noise) / a**0.5
        return b**0.5 * clean + (1 - b) ** 0.5 * noise
