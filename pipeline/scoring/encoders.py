"""Pictures and texts as unit vectors, from an open_clip model or a transformers dual encoder."""

from abc import ABC, abstractmethod
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from pipeline.errors import InfusionError, UsageError

# open_clip prefers these two to any pickle that lies beside them.
OPEN_CLIP_WEIGHTS = ("open_clip_model.safetensors", "open_clip_pytorch_model.safetensors")


class Encoder(ABC):
    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.dtype = torch.float16 if device.type == "cuda" else torch.float32

    @abstractmethod
    def _pictures(self, pictures: list[Image.Image]) -> Tensor: ...

    @abstractmethod
    def _text(self, text: str) -> Tensor: ...

    @torch.inference_mode()
    def frames(self, frames: NDArray[np.uint8]) -> NDArray[np.float64]:
        return _unit(self._pictures([Image.fromarray(frame) for frame in frames]))

    @torch.inference_mode()
    def text(self, text: str) -> NDArray[np.float64]:
        return _unit(self._text(text))[0]


def _unit(features: Tensor) -> NDArray[np.float64]:
    if not features.isfinite().all():
        raise InfusionError("the scorer's embeddings are not finite")
    return torch.nn.functional.normalize(features.cpu().double(), dim=-1).numpy()


class OpenClip(Encoder):
    def __init__(self, folder: Path, device: torch.device) -> None:
        import open_clip

        super().__init__(device)
        # The folder's config names the activation, so OpenAI's weights get their QuickGELU.
        name, precision = f"local-dir:{folder}", "fp16" if self.dtype == torch.float16 else "fp32"
        self.model, self.prepare = open_clip.create_model_from_pretrained(name, precision=precision, device=device)
        self.model.eval()
        self.tokenize = open_clip.get_tokenizer(name)

    def _pictures(self, pictures: list[Image.Image]) -> Tensor:
        pixels = torch.stack([self.prepare(picture) for picture in pictures])
        return self.model.encode_image(pixels.to(self.device, self.dtype))

    def _text(self, text: str) -> Tensor:
        return self.model.encode_text(self.tokenize([text]).to(self.device))


class DualEncoder(Encoder):
    def __init__(self, folder: Path, device: torch.device) -> None:
        from transformers import AutoImageProcessor, AutoModel, AutoTokenizer, PreTrainedTokenizerFast

        super().__init__(device)
        safely = {"trust_remote_code": False, "local_files_only": True}
        self.model = AutoModel.from_pretrained(folder, dtype=self.dtype, use_safetensors=True, **safely)
        if not (hasattr(self.model, "get_image_features") and hasattr(self.model, "get_text_features")):
            raise ValueError(f"{type(self.model).__name__} does not embed both pictures and text")
        self.model.to(device).eval()
        self.prepare = AutoImageProcessor.from_pretrained(folder, **safely)
        try:
            self.tokenize = AutoTokenizer.from_pretrained(folder, **safely)
        except ImportError:
            # SigLIP's own class needs SentencePiece, but its tokenizer.json holds the same rules.
            self.tokenize = PreTrainedTokenizerFast.from_pretrained(folder, **safely)

    def _pictures(self, pictures: list[Image.Image]) -> Tensor:
        inputs = self.prepare(images=pictures, return_tensors="pt").to(self.device, self.dtype)
        return self.model.get_image_features(**inputs).pooler_output

    def _text(self, text: str) -> Tensor:
        # SigLIP pools its last position, so it must be padded as in training. CLIP ignores the padding.
        length = self.model.config.text_config.max_position_embeddings
        inputs = self.tokenize([text], padding="max_length", max_length=length, truncation=True, return_tensors="pt")
        return self.model.get_text_features(**inputs.to(self.device)).pooler_output


def load_encoder(folder: Path, device: torch.device) -> Encoder:
    kind: type[OpenClip | DualEncoder]
    if (folder / "open_clip_config.json").exists() and any((folder / name).exists() for name in OPEN_CLIP_WEIGHTS):
        kind = OpenClip
    elif (folder / "config.json").exists():
        kind = DualEncoder
    else:
        raise UsageError(
            f"{folder} is not a scorer: it needs open_clip_config.json and {OPEN_CLIP_WEIGHTS[0]}, "
            "or a transformers model's config.json and safetensors"
        )
    try:
        return kind(folder, device)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:
        raise UsageError(f"can't load the scorer in {folder}: {' '.join(str(error).split())[:300]}") from error
