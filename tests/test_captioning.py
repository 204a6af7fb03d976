import shutil
from pathlib import Path

import huggingface_hub
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pipeline import miniature
from pipeline.captioning import MAX_CHARACTERS, MAX_WORDS, Captioner, clean_caption
from pipeline.errors import BadInput
from pipeline.miniature.world import Scene, draw

CPU = torch.device("cpu")
MINIATURE = Path(miniature.__file__).parent / "weights" / "captioner"


@pytest.mark.parametrize(
    ("text", "prompt"),
    [
        (" In this image we can see a car on the road. In the background there are trees.", "a car on the road"),
        ("In this picture, I can see a wolf.", "a wolf"),
        ("Assistant: The image shows **two dogs** playing!", "two dogs playing"),
        ("This is a photo of a swan", "a swan"),
        ("there is a man in a t - shirt at a woman ' s side", "a man in a t-shirt at a woman's side"),
        ("arafed man skiing", "man skiing"),
        ("We can see a duck in this image.", "a duck"),
        ("Caption:\nA 3.5 m boat near St. Ives. It floats.", "a 3.5 m boat near St. Ives"),
        ("The image is a close-up of a cat.", "a close-up of a cat"),
        ("Paris at night", "Paris at night"),
        ("the picture frame on a wall", "the picture frame on a wall"),
        ("a dog and a dog and a dog and a dog", "a dog"),
        ("In this image we can see", ""),
        (" ... ", ""),
    ],
)
def test_cleaning(text, prompt):
    assert clean_caption(text) == prompt


def test_a_long_sentence_is_cut_between_phrases():
    things = [f"a cat{number} and" for number in range(20)]
    assert clean_caption(" ".join(things)) == " ".join(things[:10]).removesuffix(" and")
    clauses = [f"a big red cat{number}" for number in range(20)]
    assert clean_caption(", ".join(clauses)) == ", ".join(clauses[:7])


@given(st.lists(st.text(max_size=30) | st.sampled_from(["a", "cat", "there is", ","]), max_size=60).map(" ".join))
def test_any_text_becomes_one_short_line(text):
    prompt = clean_caption(text)
    assert len(prompt) <= MAX_CHARACTERS
    assert len(prompt.split()) <= MAX_WORDS
    assert prompt == " ".join(prompt.split())


def frame(scene, *size):
    return draw(scene, 1, *size)[0][0]


@pytest.mark.parametrize(
    ("scene", "size"),
    [
        (Scene("red", "circle", "grass"), (64, 64)),
        (Scene("blue", "square", "sand", "at night", seed=1), (64, 64)),
        (Scene("yellow", "triangle", "water", seed=2), (256, 256)),
    ],
)
def test_the_miniature_says_what_it_sees(scene, size):
    assert Captioner(MINIATURE, CPU).caption(frame(scene, *size)) == scene.caption


def test_a_model_that_asks_for_sampling_is_still_greedy():
    captioner, scene = Captioner(MINIATURE, CPU), Scene("red", "circle", "grass")
    for model in (captioner.model, captioner.model.text_decoder):
        model.generation_config.update(do_sample=True, temperature=100.0)
    assert captioner.model.dtype == torch.float32
    assert {captioner.caption(frame(scene)) for _ in range(3)} == {scene.caption}


def test_an_empty_caption_fails_the_row():
    captioner = Captioner(MINIATURE, CPU)
    captioner.model.text_decoder.get_output_embeddings().bias.data[captioner.processor.tokenizer.sep_token_id] = 1e4
    with pytest.raises(BadInput, match="write a source_prompt"):
        captioner.caption(frame(Scene("red", "circle", "grass")))


def test_pickled_weights_are_not_loaded(tmp_path):
    folder = shutil.copytree(MINIATURE, tmp_path / "model", ignore=shutil.ignore_patterns("*.safetensors"))
    torch.save(Captioner(MINIATURE, CPU).model.state_dict(), folder / "pytorch_model.bin")
    with pytest.raises(OSError, match="safetensors"):
        Captioner(folder, CPU)


def test_a_chat_model():
    name = "HuggingFaceTB/SmolVLM-256M-Instruct"
    weights = huggingface_hub.try_to_load_from_cache(name, "model.safetensors")
    if not isinstance(weights, str):
        pytest.skip(f"needs {name} in the Hugging Face cache")
    caption = Captioner(Path(weights).parent, CPU).caption(frame(Scene("red", "circle", "grass"), 256, 256))
    assert "red" in caption.split()
    assert not {"user", "assistant", "describe", "image"} & set(caption.lower().replace(":", " ").split())
