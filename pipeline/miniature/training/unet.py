"""The miniature's denoiser: Stable Diffusion 1.5's topology at a tenth of the width."""

import gzip
import random
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from diffusers import AutoencoderKL, DDIMScheduler, StableDiffusionPipeline, UNet2DConditionModel
from diffusers.models.attention_processor import Attention
from einops import rearrange
from open_clip.tokenizer import bytes_to_unicode, default_bpe
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, binary_cross_entropy, mse_loss
from transformers import CLIPTextConfig, CLIPTextModel, CLIPTokenizer

from pipeline.miniature.training.loop import fit, signed, training_set
from pipeline.miniature.world import KINDS, Scene

BATCH, TOKENS, TEXT_WIDTH, MERGES = 24, 77, 32, 6000
PARTS = ("colour", "shape", "ground", "style")


def build_tokenizer() -> CLIPTokenizer:
    """CLIP's own tokenizer, cut to its commonest merges: any text can be read, and some words take several tokens."""
    with gzip.open(default_bpe(), "rt", encoding="utf-8") as lines:
        merges = [tuple(line.split()) for line in islice(lines, 1, MERGES + 1)]
    letters = list(bytes_to_unicode().values())
    tokens = [*letters, *(f"{x}</w>" for x in letters), *map("".join, merges), "<|startoftext|>", "<|endoftext|>"]
    return CLIPTokenizer(vocab={t: i for i, t in enumerate(tokens)}, merges=merges, model_max_length=TOKENS)


def build_text_encoder(tokenizer: CLIPTokenizer) -> CLIPTextModel:
    """Random and frozen. Large token embeddings make each output mostly its own token."""
    config = CLIPTextConfig(
        vocab_size=len(tokenizer),
        hidden_size=TEXT_WIDTH,
        intermediate_size=2 * TEXT_WIDTH,
        num_hidden_layers=1,
        num_attention_heads=2,
        bos_token_id=tokenizer.bos_token_id,
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=tokenizer.pad_token_id,
    )
    encoder = CLIPTextModel(config).eval().requires_grad_(False)
    nn.init.normal_(encoder.get_input_embeddings().weight, std=1.0)
    return encoder.half().float()


class MapRecorder:
    """Cross-attention that keeps its head-averaged map, for the loss that ties words to regions."""

    def __init__(self) -> None:
        self.maps: list[Tensor] = []

    def __call__(self, attn: Attention, hidden_states: Tensor, encoder_hidden_states: Tensor, **_: Any) -> Tensor:
        q, k, v = (
            rearrange(x, "b n (h d) -> b h n d", h=attn.heads)
            for x in (attn.to_q(hidden_states), attn.to_k(encoder_hidden_states), attn.to_v(encoder_hidden_states))
        )
        weights = (q * attn.scale @ k.mT).softmax(-1)
        self.maps.append(weights.mean(1))
        return attn.to_out[0](rearrange(weights @ v, "b h n d -> b n (h d)"))


def region_loss(maps: list[Tensor], words: Tensor, cover: Tensor) -> Tensor:
    """Each part of the caption should draw a fifth of the attention inside its region, and none outside."""
    regions = torch.stack([cover, cover, 1 - cover, torch.ones_like(cover)], 1) * words.amax(1)[..., None, None]
    losses = []
    for weights in maps:
        target = adaptive_avg_pool2d(regions, int(weights.shape[1] ** 0.5)).flatten(2).mT
        losses.append(binary_cross_entropy((weights @ words).clamp(1e-5, 1 - 1e-5), 0.2 * target))
    return torch.stack(losses).mean()


def word_tokens(tokenizer: CLIPTokenizer, scene: Scene, prompt: str) -> Tensor:
    """(token, part): 1 where the token spells that part of the caption."""
    spans = tokenizer(prompt, padding="max_length", return_offsets_mapping=True).offset_mapping
    words = torch.zeros(TOKENS, len(PARTS))
    for index, part in enumerate(PARTS):
        text = getattr(scene, part)
        if text and (start := prompt.find(text)) >= 0:
            words[:, index] = torch.tensor([start <= a < b <= start + len(text) for a, b in spans])
    return words


def drop_fine_skips(unet: UNet2DConditionModel) -> None:
    """In training, cut the skips of the two finest levels for some samples, so that coarse layers must carry layout."""
    keep = torch.ones(BATCH, 1, 1, 1)

    def hook(block: nn.Module, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        if block is unet.up_blocks[2]:
            keep.bernoulli_(0.6)
        *deep, first = kwargs["res_hidden_states_tuple"][::-1]
        # The finest level keeps its first skip, which is the noisy input itself.
        first = first if block is unet.up_blocks[3] else first * keep
        return args, kwargs | {"res_hidden_states_tuple": (first, *(skip * keep for skip in deep[::-1]))}

    for block in unet.up_blocks[2:]:
        block.register_forward_pre_hook(hook, with_kwargs=True)


def train(folder: Path, steps: int = 3600) -> None:
    vae = AutoencoderKL.from_pretrained(folder / "diffusion" / "vae", dtype=torch.float32)
    tokenizer = build_tokenizer()
    text_encoder = build_text_encoder(tokenizer)
    scheduler = DDIMScheduler(
        beta_start=0.00085,
        beta_end=0.012,
        beta_schedule="scaled_linear",
        prediction_type="v_prediction",
        clip_sample=False,
        set_alpha_to_one=False,
        steps_offset=1,
    )
    scenes, pictures, covers = training_set(16_000)
    with torch.no_grad():
        latents = torch.cat([vae.encode(signed(x)).latent_dist.mode() for x in pictures.split(32)])
        latents *= vae.config.scaling_factor
        prompts = {
            prompt: kind for kind in KINDS for prompt in ("", kind.caption, kind.caption.replace(f" {kind.colour}", ""))
        }
        ids = tokenizer(list(prompts), padding="max_length", return_tensors="pt").input_ids
        texts = dict(zip(prompts, text_encoder(ids).last_hidden_state, strict=True))
    words = {prompt: word_tokens(tokenizer, kind, prompt) for prompt, kind in prompts.items()}
    covers = adaptive_avg_pool2d(covers, 16)

    unet = UNet2DConditionModel(
        sample_size=16,
        block_out_channels=(32, 64, 64, 64),
        norm_num_groups=8,
        attention_head_dim=2,
        cross_attention_dim=TEXT_WIDTH,
    ).to(memory_format=torch.channels_last)
    recorder = MapRecorder()
    unet.set_attn_processor({name: recorder if "attn2" in name else p for name, p in unet.attn_processors.items()})
    drop_fine_skips(unet)
    # A linear read-out from the layers that Eq. 6 injects must give the clean layout. It is not saved.
    read_out, coarse = nn.Conv2d(64, 4, 1), []
    unet.up_blocks[1].register_forward_hook(lambda _module, _args, output: coarse.append(output))

    def prompt_of(scene: Scene) -> str:
        return random.choices(["", scene.caption.replace(f" {scene.colour}", ""), scene.caption], [12, 6, 82])[0]

    def loss_at(_: int) -> Tensor:
        picked = torch.randint(len(scenes), (BATCH,))
        batch = [prompt_of(scenes[index]) for index in picked]
        clean, noise = latents[picked], torch.randn(BATCH, *latents.shape[1:])
        timesteps = ((torch.arange(BATCH) + torch.rand(BATCH)) / BATCH * 1000).long().clamp(max=999)
        recorder.maps.clear()
        noisy = scheduler.add_noise(clean, noise, timesteps).contiguous(memory_format=torch.channels_last)
        predicted = unet(noisy, timesteps, torch.stack([texts[prompt] for prompt in batch])).sample
        return (
            mse_loss(predicted, scheduler.get_velocity(clean, noise, timesteps))
            + 0.3 * region_loss(recorder.maps, torch.stack([words[prompt] for prompt in batch]), covers[picked])
            + 0.3 * mse_loss(read_out(coarse.pop()), adaptive_avg_pool2d(clean, 8))
        )

    fit(nn.ModuleList([unet, read_out]), loss_at, steps)
    StableDiffusionPipeline(
        vae.half(),
        text_encoder.half(),
        tokenizer,
        unet.to(memory_format=torch.contiguous_format).half(),
        scheduler,
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    ).save_pretrained(folder / "diffusion")
