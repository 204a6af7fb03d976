import pytest
import torch

from benchmarks.checkpoints import miniature
from pipeline.infusion.backbone import Backbone


@pytest.fixture(scope="module")
def backbone():
    return Backbone(miniature(), torch.device("cpu"))


@pytest.fixture
def latents_of(monkeypatch):
    """Runs an editor, and gives each edit's latents as they went into the VAE."""

    def run(editor, window=None):
        decoded, decode = [], editor.backbone.decode
        with monkeypatch.context() as patch:
            patch.setattr(editor.backbone, "decode", lambda latents: decoded.append(latents) or decode(latents))
            parts = [(part.edit, decoded[-1]) for part in editor.run(window)]
        return [torch.cat([z for edit, z in parts if edit == index]) for index in range(len(editor.edits))]

    return run
