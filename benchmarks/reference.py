"""The paper's Eq. 5 to 11, the slow and obvious way: the whole clip at once, with every attention map stored.

It is the tests' oracle and the speed baseline, so it imports nothing from `pipeline`.
"""

import re
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from diffusers import DDIMScheduler
from torch import Tensor
from torch.nn.functional import adaptive_max_pool2d, max_pool2d

GUIDANCE, THRESHOLD, LAYERS = 7.5, 0.3, 6
S1, S2 = 6 / 50, 12 / 50


def match_tokens(tokenizer: Any, source: str, edit: str) -> tuple[dict[int, int], list[int], list[int]]:
    """Edit token to source token for unchanged words, then the removed words' tokens and the added words'."""
    a, b = (re.findall(r"\w+|[^\w\s]+", prompt.lower()) for prompt in (source, edit))

    @cache
    def common(i: int, j: int) -> list[tuple[int, int]]:
        if i == len(a) or j == len(b):
            return []
        return [(i, j), *common(i + 1, j + 1)] if a[i] == b[j] else max(common(i + 1, j), common(i, j + 1), key=len)

    def places(words: list[str]) -> list[range]:
        ends = [1 + len(tokenizer.tokenize(" ".join(words[:count]))) for count in range(len(words) + 1)]
        return [range(ends[index], ends[index + 1]) for index in range(len(words))]

    in_a, in_b = places(a), places(b)
    same = {0: 0} | {y: x for i, j in common(0, 0) for x, y in zip(in_a[i], in_b[j], strict=True)}
    removed = [
        x for word, place in zip(a, in_a, strict=True) for x in place if word.isalnum() and x not in same.values()
    ]
    added = [y for word, place in zip(b, in_b, strict=True) for y in place if word.isalnum() and y not in same]
    last = tokenizer.model_max_length - 1
    same |= {y: min(y - in_b[-1].stop + in_a[-1].stop, last) for y in range(in_b[-1].stop, last + 1)}
    return same, removed, added


class Reference:
    """Takes over the pipeline's U-Net."""

    def __init__(self, pipe: Any) -> None:
        self.pipe, self.unet = pipe, pipe.unet
        self.mode, self.step = "plain", 0
        self.unet.set_attn_processor({name: partial(self.attention, name) for name in self.unet.attn_processors})
        for layer, resnet in enumerate(resnet for block in self.unet.up_blocks for resnet in block.resnets):
            resnet.conv2.register_forward_hook(partial(self.features, layer))

    @torch.no_grad()
    def edit(self, frames: Tensor, source: str, edit: str, steps: int = 50) -> tuple[Tensor, Tensor]:
        """uint8 (frame, y, x, RGB) to the edited latents and pictures."""
        pipe, device, dtype = self.pipe, self.unet.device, self.unet.dtype
        scheduler = DDIMScheduler.from_config(pipe.scheduler.config, clip_sample=False, timestep_spacing="leading")
        scheduler.set_timesteps(steps)
        self.s1, self.s2 = round(S1 * steps), round(S2 * steps)
        self.same, self.removed, self.added = match_tokens(pipe.tokenizer, source, edit)
        source_text, edit_text, no_text = (
            pipe.encode_prompt(p, device, len(frames), False)[0] for p in (source, edit, "")
        )

        z = pipe.vae.encode(frames.to(device, dtype).permute(0, 3, 1, 2) / 127.5 - 1).latent_dist.mean
        z = z * pipe.vae.config.scaling_factor
        self.grids = [tuple(z.shape[2:])]
        for _ in self.unet.down_blocks[1:]:
            self.grids.append(tuple((side + 1) // 2 for side in self.grids[-1]))
        self.mask_grid = min(self.grids[:-1], key=lambda grid: abs(min(grid) - 16))

        self.mode, before = "plain", scheduler.final_alpha_cumprod
        for t in scheduler.timesteps.flip(0):
            after, noise = scheduler.alphas_cumprod[t], self.unet(z, t, source_text).sample
            if scheduler.config.prediction_type == "v_prediction":
                noise = after.sqrt() * noise + (1 - after).sqrt() * z
            z = (after / before).sqrt() * (z - (1 - before).sqrt() * noise) + (1 - after).sqrt() * noise
            before = after

        # Figure 1: both pipelines start from z_T, and go step by step together.
        x, y = z, z
        self.source_heat: list[Tensor] = []
        self.edit_heat: list[Tensor] = []
        for self.step, t in enumerate(scheduler.timesteps):
            self.stored: dict[Any, Any] = {}
            self.mode = "source"
            x = scheduler.step(self.unet(x, t, source_text).sample, t, x).prev_sample
            self.m_s = self.mask(self.source_heat)
            self.m_e = self.mask(self.edit_heat) if self.edit_heat else torch.zeros_like(self.m_s)
            self.mode = "unconditional"
            unconditional = self.unet(y, t, no_text).sample
            self.mode = "conditional"
            conditional = self.unet(y, t, edit_text).sample
            y = scheduler.step(unconditional + GUIDANCE * (conditional - unconditional), t, y).prev_sample
        return y, pipe.vae.decode(y / pipe.vae.config.scaling_factor).sample

    def mask(self, maps: list[Tensor]) -> Tensor:
        """Figure 3(b)."""
        heat = max_pool2d(torch.stack(maps).float().mean(0).unflatten(1, self.mask_grid), 3, 1, 1)
        return (heat / heat.amax((1, 2), keepdim=True) > THRESHOLD).float()

    def rows(self, mask: Tensor, like: Tensor) -> Tensor:
        (grid,) = {grid for grid in self.grids if grid[0] * grid[1] == like.shape[2]}
        return adaptive_max_pool2d(mask, list(grid)).flatten(1)[:, None, :, None].to(like.dtype)

    def features(self, layer: int, _module: Any, _inputs: Any, f: Tensor) -> Tensor:
        if self.mode == "plain" or self.step >= self.s1 or layer >= LAYERS:
            return f
        if self.mode == "source":
            self.stored[layer] = f
            return f
        return self.stored[layer] - f  # Eq. 6

    def attention(
        self, name: str, attn: Any, z: Tensor, encoder_hidden_states: Tensor | None = None, attention_mask: None = None
    ) -> Tensor:
        is_self, editing = encoder_hidden_states is None, self.mode.endswith("conditional")
        previous = [0, *range(len(z) - 1)]
        context = torch.cat([z, z[previous]], dim=1) if is_self else encoder_hidden_states  # Eq. 11
        heads: Callable[[Tensor], Tensor] = lambda x: x.unflatten(2, (attn.heads, -1)).transpose(1, 2)  # noqa: E731
        q, k, v = heads(attn.to_q(z)), heads(attn.to_k(context)), heads(attn.to_v(context))
        if editing and is_self and self.s1 <= self.step < self.s2 and name.startswith("up"):
            k, v, _ = self.stored[name]  # Eq. 7
        a = (q * attn.scale @ k.transpose(2, 3)).softmax(-1)  # Eq. 5

        if not is_self and not name.startswith("mid") and z.shape[1] == self.mask_grid[0] * self.mask_grid[1]:
            if self.mode == "source":
                self.source_heat.append(a[..., self.removed].sum(-1).mean(1))
            if self.mode == "conditional":
                self.edit_heat.append(a[..., self.added].sum(-1).mean(1))
        if self.mode == "source":
            self.stored[name] = k, v, a
        if editing and self.step >= self.s2:
            source = self.stored[name][2]
            if is_self:
                fused = self.rows(self.m_e, a) * a + (1 - self.rows(self.m_s, a)) * source  # Eq. 8
                a = torch.where(fused == 0, a, fused)  # Eq. 9
            elif self.mode == "conditional":
                a[..., list(self.same)] = source[..., list(self.same.values())]  # Eq. 10
        return attn.to_out[0]((a @ v).transpose(1, 2).flatten(2))
