"""The miniature's captioner, in BLIP's architecture."""

from pathlib import Path

import torch
from diffusers.models.embeddings import get_2d_sincos_pos_embed
from torch import Tensor, nn
from torch.nn.functional import interpolate
from transformers import BertTokenizer, BlipConfig, BlipForConditionalGeneration, BlipImageProcessor, BlipProcessor

from pipeline.miniature.training.loop import ShapeLoss, fit, signed, training_set, worn
from pipeline.miniature.world import KINDS

SIDE = 32


def train(folder: Path, steps: int = 2500) -> None:
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted({w for kind in KINDS for w in kind.caption.split()})]
    tokenizer = BertTokenizer(vocab={word: index for index, word in enumerate(words)})
    layers = {"hidden_size": 48, "intermediate_size": 96, "num_attention_heads": 3, "initializer_range": 0.05}
    special = {"pad_token_id": 0, "bos_token_id": 2, "sep_token_id": 3, "eos_token_id": 3}
    model = BlipForConditionalGeneration(
        BlipConfig(
            text_config=layers
            | special
            | {"num_hidden_layers": 1, "vocab_size": len(words), "max_position_embeddings": 64},
            vision_config=layers | {"num_hidden_layers": 3, "image_size": SIDE, "patch_size": 4},
        )
    )
    scenes, pictures, covers = training_set(24_000)
    pictures = torch.cat([interpolate(signed(x), SIDE, mode="bicubic", antialias=True) for x in pictures.split(1000)])
    captions = tokenizer([scene.caption for scene in scenes], padding=True, return_tensors="pt").input_ids
    shape_loss = ShapeLoss(48, scenes, covers)
    model.vision_model.embeddings.position_embedding.data[0, 1:] = 0.3 * get_2d_sincos_pos_embed(
        48, 8, base_size=8, output_type="pt"
    )

    def loss_at(_: int) -> Tensor:
        picked = torch.randint(len(scenes), (48,))
        ids = captions[picked]
        output = model(pixel_values=worn(pictures[picked]), input_ids=ids, labels=ids.masked_fill(ids == 0, -100))
        return 4 * output.loss + shape_loss(output.last_hidden_state[:, 1:], picked)

    fit(nn.ModuleList([model, shape_loss]), loss_at, steps, rate=4e-3)
    model.half().save_pretrained(folder / "captioner")
    images = BlipImageProcessor(size={"height": SIDE, "width": SIDE}, image_mean=[0.5] * 3, image_std=[0.5] * 3)
    BlipProcessor(images, tokenizer).save_pretrained(folder / "captioner")
