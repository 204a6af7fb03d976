"""From changed words to tokens."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from pipeline.errors import BadInput
from pipeline.infusion.words import Span, changed_words, kept_words, named_words


@dataclass(frozen=True)
class Tokens:
    """A prompt's padded token ids, and the characters of each token between the start and end tokens."""

    prompt: str
    ids: list[int]
    spans: list[Span]

    @classmethod
    def of(cls, tokenizer: Any, prompt: str, length: int) -> "Tokens":
        encoded = tokenizer(prompt, padding="max_length", max_length=length, return_offsets_mapping=True, verbose=False)
        count = sum(encoded.attention_mask) - 2
        if count > length - 2:
            raise BadInput(f"the prompt {prompt[:40]!r}… has {count} tokens, and the text encoder reads {length - 2}")
        return cls(prompt, encoded.input_ids, encoded.offset_mapping[1 : count + 1])

    def within(self, words: Iterable[Span]) -> list[int]:
        return [index for a, b in words for index, (_, end) in enumerate(self.spans, 1) if a < end <= b]

    def indicator(self, words: Iterable[Span]) -> Tensor:
        return torch.zeros(len(self.ids)).index_fill(0, torch.tensor(self.within(words), dtype=torch.long), 1)


@dataclass(frozen=True)
class Alignment:
    removed: Tensor
    """1 at the source tokens that make M_s."""
    added: Tensor
    """1 at the edit tokens that make M_e."""
    kept: Tensor
    """(source token, edit token): 1 where they are the same token of an unchanged word."""


def align(source: Tokens, edit: Tokens, source_words: str = "", edit_words: str = "") -> Alignment:
    removed, added = changed_words(source.prompt, edit.prompt)
    removed = named_words(source.prompt, source_words) or removed
    added = named_words(edit.prompt, edit_words) or added

    length = len(edit.ids)
    kept = torch.zeros(length, length)
    kept[0, 0] = 1
    for in_edit, in_source in kept_words(source.prompt, edit.prompt).items():
        if in_edit not in added:
            for i, j in zip(source.within([in_source]), edit.within([in_edit]), strict=False):
                kept[i, j] = 1
    # The end and padding tokens shift with the prompt's length.
    for j in range(len(edit.spans) + 1, length):
        kept[min(j + len(source.spans) - len(edit.spans), length - 1), j] = 1
    return Alignment(source.indicator(removed), edit.indicator(added), kept)
