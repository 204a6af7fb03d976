"""A short prompt that describes a frame, from any transformers image-to-text model."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor
from transformers.utils.logging import disable_progress_bar

from pipeline.errors import BadInput

INSTRUCTION = "Describe this image in one short sentence."
MAX_NEW_TOKENS = 48
# With the edit's own words added, a prompt must still fit CLIP's 77 tokens.
MAX_WORDS, MAX_CHARACTERS = 30, 180

_PICTURE = r"(?:image|picture|photo|photograph|frame|video|scene)"
_OPENING = re.compile(
    rf"""(?:(?:assistant|caption|answer|description)\s*:
    |(?:in\s+)?(?:this|the)\s+{_PICTURE}\s*,?\s+(?:shows|depicts|features|displays|captures|contains|is\s+of|is(?=\s+an?\s))\b
    |in\s+(?:this|the)\s+{_PICTURE}\b\s*,?
    |(?:(?:this|it)\s+is\s+)?(?:an?\s+)?(?:image|picture|photo|photograph)\s+of\b
    |(?:we|i|you)\s+can\s+see\b
    |(?:there|this|here|it)\s+(?:is|are)\b
    |araf\w+)\s*""",  # BLIP's large model opens with made-up words: `arafed`, `araffe`.
    re.IGNORECASE | re.VERBOSE,
)
_CLOSING = re.compile(r",?\s+in\s+(?:this|the)\s+(?:image|picture|photo)$", re.IGNORECASE)
_SENTENCE_END = re.compile(r"(?<!\bMr)(?<!\bMrs)(?<!\bDr)(?<!\bSt)(?<!\b[A-Z])[.!?]+(?=\s|$)|\n")
# Greedy decoding can fall into repeating a phrase, and says nothing new after that.
_LOOP = re.compile(r"\b(\w+,?(?: \w+,?){1,5})(?: \1(?!\w)){2,}.*")
_DANGLING = re.compile(r"(?:\s+(?:a|an|the|and|or|of|in|on|at|to|with|by|is|are|that|which|while))+$", re.IGNORECASE)


def clean_caption(text: str) -> str:
    """The first sentence that says something, without talk of the picture itself. Empty if there is none."""
    for sentence in _SENTENCE_END.split(re.sub(r'[*`"“”]', "", text)):
        sentence = " ".join(sentence.split()).lstrip(" -#")
        while opening := _OPENING.match(sentence):
            sentence = sentence[opening.end() :].lstrip(" ,;:")
        if re.search(r"\w", sentence):
            return _shortened(_CLOSING.sub("", sentence.rstrip(" ,;:-")))
    return ""


def _shortened(sentence: str) -> str:
    # BERT's tokenizer puts spaces around hyphens and apostrophes.
    sentence = re.sub(r"(?<=\w) ?(') (?=s\b)|(?<=\w) (-) (?=\w)", r"\1\2", sentence)
    short = " ".join(_LOOP.sub(r"\1", sentence).split()[:MAX_WORDS])
    if len(short) > MAX_CHARACTERS:
        short = short[: MAX_CHARACTERS + 1].rsplit(" ", 1)[0][:MAX_CHARACTERS]
    if short != sentence:
        clause = short.rpartition(",")[0]
        short = _DANGLING.sub("", clause if len(clause) > len(short) / 2 else short).rstrip(",;:")
    return short[:1].lower() + short[1:] if re.match(r"(A|An|The) ", short) else short


class Captioner:
    """Greedy, so that a frame gets the same caption on every run."""

    def __init__(self, folder: Path, device: torch.device) -> None:
        self.device, self.dtype = device, torch.float16 if device.type == "cuda" else torch.float32
        disable_progress_bar()
        local = {"local_files_only": True, "trust_remote_code": False}
        self.processor = AutoProcessor.from_pretrained(folder, **local)
        model = AutoModelForImageTextToText.from_pretrained(folder, dtype=self.dtype, use_safetensors=True, **local)
        self.model = model.to(device).eval()

        # Tiles multiply the cost many times over, for detail that one sentence has no room for.
        if getattr(self.processor.image_processor, "do_image_splitting", False):
            self.processor.image_processor.do_image_splitting = False
        self.chats = bool(getattr(self.processor, "chat_template", None))

    def _inputs(self, image: Image.Image) -> Any:
        if not self.chats:
            return self.processor(images=image, return_tensors="pt")
        turn = {"role": "user", "content": [{"type": "image", "image": image}, {"type": "text", "text": INSTRUCTION}]}
        return self.processor.apply_chat_template(
            [turn], add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
        )

    @torch.inference_mode()
    def caption(self, frame: NDArray[np.uint8]) -> str:
        """`frame` is RGB, (height, width, 3)."""
        inputs = self._inputs(Image.fromarray(frame)).to(self.device, self.dtype)
        tokens = self.model.generate(**inputs, do_sample=False, num_beams=1, max_new_tokens=MAX_NEW_TOKENS)[0]
        if self.chats and not self.model.config.is_encoder_decoder:
            tokens = tokens[inputs["input_ids"].shape[1] :]
        text = self.processor.decode(tokens, skip_special_tokens=True)
        if not (caption := clean_caption(text)):
            raise BadInput(f"the captioner gave no caption ({text.strip()[:80]!r}); write a source_prompt for this row")
        return caption
