"""From a model's name to one exact revision of its files, checked on the driver and fetched by each worker."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pipeline.errors import UsageError

Role = Literal["model", "base", "lora", "captioner", "scorer"]

MINIATURE = Path(__file__).parent / "miniature" / "weights"
_TEXT = ["*.json", "*.txt", "*.model", "*.jinja"]
# A Stable Diffusion repository also holds single-file and half-precision copies of its weights.
_WEIGHTS = {"model": ["*/*model.safetensors", "*/*model-0*.safetensors"], "base": []}
_MARKS = {
    "model": ("a diffusers checkpoint", ["model_index.json"]),
    "base": ("a diffusers checkpoint", ["model_index.json"]),
    "captioner": ("a transformers model", ["config.json"]),
    "scorer": ("an open_clip or transformers model", ["open_clip_config.json", "config.json"]),
}


@dataclass(frozen=True)
class Model:
    role: Role
    name: str
    revision: str
    """The hub's commit, or a hash of the files."""
    stamp: str = ""
    """Of local files' sizes and times: while it holds, they are not hashed again."""

    def path(self, weights: bool = True) -> Path:
        """The local folder or file. The hub's cache downloads it once for each node."""
        if self.stamp:
            return _local(self.role, self.name)
        return _snapshot(self.role, self.name, self.revision, weights)


def _local(role: Role, name: str) -> Path:
    if name == "miniature":
        return MINIATURE / ("diffusion" if role in ("model", "base") else role)
    return Path(name).expanduser().absolute()


def _snapshot(role: Role, name: str, revision: str | None, weights: bool) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    disable_progress_bars()
    patterns = (
        [*_TEXT, *_WEIGHTS.get(role, ["*.safetensors"])]
        if weights or role == "lora"
        else ["*config.json", "model_index.json"]
    )
    try:
        return Path(snapshot_download(name, revision=revision, allow_patterns=patterns, ignore_patterns="onnx/*"))
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise UsageError(f"the {role} {name!r} is no local path, and can't be fetched from the hub: {cause}") from None


def resolve(role: Role, name: str, remembered: Mapping[str, Any] | None = None) -> Model:
    """`remembered` is what an earlier run resolved this name to. It outranks a newer upstream revision."""
    path, remembered = _local(role, name), remembered or {}
    if path.exists():
        files = [path] if path.is_file() else _model_files(path)
        if role != "base" and not any(file.suffix == ".safetensors" for file in files):
            raise UsageError(f"the {role} {name!r} has no safetensors weights, and no other kind is loaded")
        stamp = hashlib.sha256(str([(f, f.stat().st_size, f.stat().st_mtime_ns) for f in files]).encode()).hexdigest()
        revision = remembered["revision"] if remembered.get("stamp") == stamp else _hash_files(files)
        model = Model(role, name if name == "miniature" else str(path), revision, stamp)
    else:
        repository, _, asked = name.partition("@")
        path = _snapshot(role, repository, remembered.get("revision") or asked or None, weights=False)
        model = Model(role, repository, path.name)
    if role in _MARKS and not (role == "model" and path.is_file()):
        kind, marks = _MARKS[role]
        if not any((path / mark).is_file() for mark in marks):
            raise UsageError(f"the {role} {name!r} is not {kind}: it has no {' or '.join(marks)}")
    return model


def _model_files(folder: Path) -> list[Path]:
    files = {
        file for pattern in (*_TEXT, "*.safetensors") for depth in ("", "*/") for file in folder.glob(depth + pattern)
    }
    return sorted(file for file in files if not file.relative_to(folder).parts[0].startswith("."))


def _hash_files(files: list[Path]) -> str:
    whole = hashlib.sha256()
    for file in files:
        with file.open("rb") as data:
            whole.update(hashlib.file_digest(data, "sha256").digest())
    return whole.hexdigest()[:40]


def geometry(model: Model) -> tuple[int, int]:
    """The checkpoint's own picture size and its VAE's scale. Refuses what the method can't drive, by name."""
    folder = model.path(weights=False)

    def refuse(what: str) -> UsageError:
        return UsageError(
            f"the model {model.name!r} {what}; only Stable Diffusion 1.x and 2.x text-to-image is supported"
        )

    try:
        kind = json.loads((folder / "model_index.json").read_bytes())["_class_name"]
        if kind != "StableDiffusionPipeline":
            raise refuse(f"is a {kind}")
        unet, vae, scheduler = (
            json.loads((folder / file).read_bytes())
            for file in ("unet/config.json", "vae/config.json", "scheduler/scheduler_config.json")
        )
        if unet["in_channels"] != vae["latent_channels"]:
            raise refuse(f"takes {unet['in_channels']} input channels, as inpainting and depth models do")
        if unet.get("time_cond_proj_dim"):
            raise refuse("is a latent consistency model")
        if scheduler.get("prediction_type", "epsilon") not in ("epsilon", "v_prediction"):
            raise refuse(f"predicts {scheduler['prediction_type']!r}")
        scale = 2 ** (len(vae["block_out_channels"]) - 1)
        return unet["sample_size"] * scale, scale
    except (OSError, ValueError, KeyError) as error:
        raise UsageError(f"the model {model.name!r} has a missing or damaged configuration: {error}") from None


def check_single_file(model: Model, base: Model) -> None:
    """A single file carries no configuration, so its U-Net must fit `base`'s."""
    import safetensors

    try:
        with safetensors.safe_open(model.path(), "numpy") as weights:
            names = weights.keys()
            key = "model.diffusion_model.input_blocks.1.1.transformer_blocks.0.attn2.to_k.weight"
            shape = weights.get_slice(key).get_shape() if key in names else None
    except safetensors.SafetensorError as error:
        raise UsageError(f"the model {model.name!r} is damaged: {error}") from None
    if shape is None:
        kind = (
            "Stable Diffusion XL" if any(name.startswith("conditioner.") for name in names) else "another architecture"
        )
        raise UsageError(f"the model {model.name!r} is {kind}; only Stable Diffusion 1.x and 2.x are supported")
    if shape[1] != json.loads((base.path(weights=False) / "unet/config.json").read_bytes())["cross_attention_dim"]:
        raise UsageError(
            f"the model {model.name!r} does not fit {base.name!r}; set `base` to the checkpoint it was made from"
        )
