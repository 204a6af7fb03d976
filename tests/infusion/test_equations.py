"""The engine against the paper written the obvious way, and against stock diffusers."""

import pytest
import torch

from benchmarks import stock
from benchmarks.checkpoints import miniature, random_stable_diffusion
from benchmarks.reference import Reference
from pipeline.infusion import equations, masks, track
from pipeline.infusion.backbone import Backbone
from pipeline.infusion.method import NO_CONTROL, Method
from tests.infusion.support import editor_for, relative_error

CPU = torch.device("cpu")
STEPS = 12
SOURCE, EDIT = "a red circle on grass", "A purple triangle on grass, at night"


def against_reference(make_pipe, source, edit, size, frames=3):
    editor = editor_for(
        Backbone(make_pipe(), CPU), edit, frames=frames, size=size, preset="paper", source=source, steps=STEPS
    )
    return editor, Reference(make_pipe()).edit(torch.from_numpy(editor.clip.pixels), source, edit, STEPS)[0]


@pytest.fixture(scope="module")
def paper():
    """Both masks are small, so that each has places that the other lacks."""
    return against_reference(miniature, SOURCE, "A purple triangle, on grass.", (56, 88))


def test_paper_preset_matches_the_reference(paper, latents_of):
    editor, expected = paper
    assert relative_error(latents_of(editor)[0], expected) < 1e-4


def test_it_matches_with_words_removed_and_masks_from_a_coarser_level(latents_of):
    editor, expected = against_reference(miniature, EDIT, SOURCE, (104, 112), frames=2)
    assert editor.layout.mask_level == 1
    assert relative_error(latents_of(editor, window=1)[0], expected) < 1e-4


def test_it_matches_on_an_epsilon_checkpoint_in_stable_diffusions_layout(latents_of):
    editor, expected = against_reference(lambda: random_stable_diffusion(shrink=8), SOURCE, EDIT, (64, 96))
    assert relative_error(latents_of(editor)[0], expected) < 1e-4


BREAKS = {
    "Eq. 5": (equations, "scaled_dot_product_attention", lambda real: lambda q, k, v: real(1.1 * q, k, v)),
    "Eq. 6": (equations, "inject_features", lambda _: lambda source, edit, form: edit - source),
    "Eq. 7": (Method, "key_value_steps", lambda _: range(0)),
    "Eq. 8": (equations, "fuse_self_attention", lambda real: lambda e, s, *rest: real(e, e, *rest)),
    "Eq. 9": (masks, "fusion_weights", lambda _: lambda s, e, printed: (e, 1 - s)),
    "Eq. 8's sum": (masks, "fusion_weights", lambda real: lambda s, e, printed: real(s, e, False)),
    "Eq. 10": (equations, "fuse_cross_attention", lambda real: lambda e, s, *rest: real(e, (e[0], s[1]), *rest)),
    "Eq. 11": (track, "with_key_frame", lambda real: lambda x, _: real(x, "middle")),
    "masks": (masks, "extract_mask", lambda real: lambda heat, threshold, _: real(heat, threshold, 0)),
}


@pytest.mark.parametrize("equation", BREAKS)
def test_breaking_an_equation_breaks_the_match(equation, paper, latents_of, monkeypatch):
    owner, name, broken = BREAKS[equation]
    monkeypatch.setattr(owner, name, broken(getattr(owner, name)))
    editor, expected = paper
    assert relative_error(latents_of(editor)[0], expected) > 1e-3


@pytest.mark.parametrize("prediction", ["epsilon", "v_prediction"])
def test_with_no_control_it_is_stock_diffusers(prediction, latents_of):
    make_pipe = miniature if prediction == "v_prediction" else lambda: random_stable_diffusion(shrink=8)
    editor, pipe = (
        editor_for(Backbone(make_pipe(), CPU), EDIT, frames=2, preset="paper", steps=STEPS, **NO_CONTROL),
        make_pipe(),
    )
    assert pipe.scheduler.config.prediction_type == prediction
    trajectories = []
    editor.save_trajectory = lambda _, trajectory: trajectories.append(trajectory)
    (edited,) = latents_of(editor)
    noise = trajectories[0][0].clone()

    assert relative_error(edited, stock.sample(pipe, noise, EDIT, STEPS)) < 1e-4
    if prediction == "epsilon":
        assert relative_error(noise, stock.invert(pipe, torch.from_numpy(editor.clip.pixels), SOURCE, STEPS)) < 1e-4
