import json
import shutil
import string
from pathlib import Path

import numpy as np
import open_clip
import pytest
import torch
import transformers
from huggingface_hub import snapshot_download
from safetensors.torch import load_file

from pipeline.errors import UsageError
from pipeline.miniature.world import Scene, draw
from pipeline.scoring.encoders import load_encoder
from pipeline.scoring.scorer import Candidate, Scorer
from tests.scoring.support import CPU, MINIATURE, Frames

RED, BLUE = Scene("red", "circle", "grass"), Scene("blue", "circle", "grass")


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("timm/vit_base_patch32_clip_224.openai", ["open_clip_config.json", "open_clip_model.safetensors"]),
        ("google/siglip-base-patch16-224", ["*.json", "spiece.model", "model.safetensors"]),
    ],
    ids=["openai", "siglip"],
)
def test_real_models_tell_an_edit_from_its_source(name, files):
    try:
        folder = snapshot_download(name, allow_patterns=files)
    except OSError as error:
        pytest.skip(f"needs {name}, which can't be downloaded: {type(error).__name__}")
    scorer = Scorer(Path(folder), CPU)
    source, edit = (Frames(draw(scene, 1, 224, 224)[0]) for scene in (RED, BLUE))
    (values,) = scorer.score(source, [Candidate(edit, "a blue circle")], "a red circle")
    assert (values["edit_accuracy"], values["source_edit_accuracy"]) == (1, 0)
    assert values["directional_similarity"] > 0.25
    if name.endswith("openai"):
        kinds = {type(module) for module in scorer.encoder.model.modules()}
        assert open_clip.transformer.QuickGELU in kinds and torch.nn.GELU not in kinds


@pytest.fixture
def clip(tmp_path):
    """A transformers CLIP with random weights, saved as the hub holds one."""
    letters = [letter + end for letter in string.ascii_lowercase for end in ("", "</w>")]
    vocabulary = {token: n for n, token in enumerate([*letters, "<|startoftext|>", "<|endoftext|>"])}
    tokenizer = transformers.CLIPTokenizer(vocab=vocabulary, merges=[])
    tower = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    text = tower | {"vocab_size": 54, "bos_token_id": 52, "eos_token_id": 53, "max_position_embeddings": 20}
    config = transformers.CLIPConfig(text_config=text, vision_config=tower | {"image_size": 32, "patch_size": 16})
    pictures = transformers.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=32)
    model, processor = transformers.CLIPModel(config).eval(), transformers.CLIPProcessor(pictures, tokenizer)
    for part in (model, processor):
        part.save_pretrained(tmp_path)
    return model, processor


def test_a_dual_encoder_gives_its_models_own_embeddings(clip, tmp_path):
    (model, processor), frames = clip, draw(RED, 2, 48, 80)[0]
    with torch.no_grad():
        expected = model(**processor(text=["a red circle"], images=list(frames), return_tensors="pt"))
    encoder = load_encoder(tmp_path, CPU)
    np.testing.assert_allclose(encoder.frames(frames), expected.image_embeds, atol=1e-5)
    np.testing.assert_allclose(encoder.text("a red circle"), expected.text_embeds[0], atol=1e-5)
    assert np.linalg.norm(encoder.text("too long " * 100)) == pytest.approx(1)


def test_pickled_transformers_weights_are_refused(clip, tmp_path):
    torch.save(clip[0].state_dict(), tmp_path / "pytorch_model.bin")
    (tmp_path / "model.safetensors").unlink()
    with pytest.raises(UsageError, match="safetensors"):
        load_encoder(tmp_path, CPU)


def test_pickled_open_clip_weights_are_refused(tmp_path):
    shutil.copy(MINIATURE / "open_clip_config.json", tmp_path)
    torch.save(load_file(MINIATURE / "open_clip_model.safetensors"), tmp_path / "open_clip_pytorch_model.bin")
    with pytest.raises(UsageError, match="safetensors"):
        load_encoder(tmp_path, CPU)


def test_a_models_own_code_is_not_run(tmp_path):
    classes = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(UsageError, match="custom code"):
        load_encoder(tmp_path, CPU)
    assert not (tmp_path / "ran").exists()


def test_a_model_of_another_kind_is_refused(clip, tmp_path):
    transformers.CLIPTextModel(clip[0].config.text_config).save_pretrained(tmp_path)
    with pytest.raises(UsageError, match="can't load the scorer"):
        load_encoder(tmp_path, CPU)
