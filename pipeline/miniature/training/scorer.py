"""The miniature's open_clip model."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import open_clip
import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from pipeline.miniature.training.loop import ShapeLoss, fit, signed, training_set, worn
from pipeline.miniature.world import KINDS, SIZE

CONFIG: dict[str, Any] = {
    "model_cfg": {
        "embed_dim": 32,
        "vision_cfg": {"image_size": SIZE, "layers": [1, 1, 1, 1], "width": 16, "head_width": 64, "patch_size": None},
        "text_cfg": {"context_length": 32, "vocab_size": 49408, "width": 24, "heads": 2, "layers": 1},
    },
    "preprocess_cfg": {"mean": [0.5] * 3, "std": [0.5] * 3, "resize_mode": "squash"},
}


def train(folder: Path, steps: int = 1000) -> None:
    scenes, pictures, covers = training_set(16_000)
    labels = torch.tensor([KINDS.index(replace(scene, seed=0)) for scene in scenes])
    captions = open_clip.tokenize([kind.caption for kind in KINDS], context_length=32)
    model = open_clip.CLIP(**CONFIG["model_cfg"]).to(memory_format=torch.channels_last)
    shape_loss, cells = ShapeLoss(128, scenes, covers), []
    model.visual.layer2.register_forward_hook(lambda _module, _args, output: cells.append(output.flatten(2).mT))

    def loss_at(_: int) -> Tensor:
        picked = torch.randint(len(scenes), (32,))
        images, texts, scale = model(worn(signed(pictures[picked])), captions)
        return cross_entropy(scale * images @ texts.T, labels[picked]) + 2 * shape_loss(cells.pop(), picked)

    fit(nn.ModuleList([model, shape_loss]), loss_at, steps, rate=6e-3)
    (folder / "scorer").mkdir(parents=True, exist_ok=True)
    weights = {name: weight.contiguous() for name, weight in model.half().state_dict().items()}
    save_file(weights, folder / "scorer" / "open_clip_model.safetensors")
    (folder / "scorer" / "open_clip_config.json").write_text(json.dumps(CONFIG, indent=2) + "\n")
