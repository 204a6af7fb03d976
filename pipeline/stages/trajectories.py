"""Inversion trajectories kept between runs and output folders: one file a frame, so any window can read them."""

import hashlib

import safetensors.torch
import torch
from torch import Tensor

from pipeline import storage
from pipeline.stages.store import claim_name


class Unusable(Exception):
    """A frame is missing or damaged."""


class Trajectories:
    def __init__(self, cache: str, key: str, claimed_by: str | None) -> None:
        self.folder = f"{cache}/trajectories/{key}"
        if claimed_by:
            storage.write(f"{self.folder}/{claim_name(claimed_by)}", b"1")

    def holds(self, frames: int) -> bool:
        return {str(frame) for frame in range(frames)} <= storage.list_folder(self.folder).keys()

    def save(self, start: int, trajectory: Tensor) -> None:
        for frame, levels in enumerate(trajectory.cpu().unbind(1), start):
            data = safetensors.torch.save({"latents": levels.contiguous()})
            storage.write(f"{self.folder}/{frame}", data + hashlib.sha256(data).digest())

    def load(self, start: int, stop: int) -> Tensor:
        return torch.stack([self._load(frame) for frame in range(start, stop)], dim=1)

    def _load(self, frame: int) -> Tensor:
        try:
            stored = storage.read(f"{self.folder}/{frame}")
        except FileNotFoundError as error:
            raise Unusable from error
        data, digest = stored[:-32], stored[-32:]
        if hashlib.sha256(data).digest() != digest:
            raise Unusable
        return safetensors.torch.load(data)["latents"]
