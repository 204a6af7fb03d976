import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.errors import BadInput
from pipeline.infusion.alignment import align
from pipeline.infusion.words import changed_words


@pytest.mark.parametrize(
    ("source", "edit", "removed", "added"),
    [
        (
            "a silver jeep in the countryside",
            "a Porsche car in the snow",
            "silver jeep countryside",
            "Porsche car snow",
        ),
        ("A Swan.", "a swan, ink painting", "", "ink painting"),
        ("a cat on a catamaran", "a dog on a catamaran", "cat", "dog"),
        ("a pear", "an apple", "pear", "apple"),
        # Matching the longest run first would lose three words here.
        ("x y a b c", "a q b r c x y", "x y", "q r x y"),
        ("same", "same", "", ""),
    ],
)
def test_changed_words(source, edit, removed, added):
    spans = changed_words(source, edit)
    assert [" ".join(p[a:b] for a, b in found) for p, found in zip((source, edit), spans, strict=True)] == [
        removed,
        added,
    ]


words = st.lists(st.sampled_from(["a", "Red", "red", "pterosaur", ",", "café", "猫", "it's", "42", "🎬"]), max_size=9)


@given(words, words)
def test_kept_tokens_are_the_same_token(backbone, a, b):
    source, edit = (backbone.tokens(" ".join(x)) for x in (a, b))
    alignment = align(source, edit)
    assert all(source.ids[i] == edit.ids[j] for i, j in alignment.kept.nonzero())
    assert alignment.kept.sum(0).max() == 1
    assert alignment.kept[len(source.spans) + 1, len(edit.spans) + 1] == 1
    assert not (alignment.kept.sum(0) * alignment.added).any()
    if a == b:
        assert alignment.kept.diagonal().all()


def test_every_token_of_a_long_word_is_masked(backbone):
    source, edit = backbone.tokens("a swan in a river"), backbone.tokens("a pterosaur in a river")
    picked = [edit.ids[index] for index in align(source, edit).added.nonzero()]
    assert len(picked) > 1 and backbone.tokenizer.decode(picked) == "pterosaur"


def test_words_named_by_hand_replace_those_found(backbone):
    source, edit = backbone.tokens("a red car on a road"), backbone.tokens("a blue car on a road")
    alignment = align(source, edit, "Car", "blue, car")
    assert alignment.removed.nonzero().flatten().tolist() == [3]
    assert alignment.added.nonzero().flatten().tolist() == [2, 3]
    assert not alignment.kept[:, 3].any()
    with pytest.raises(BadInput, match="'bus'"):
        align(source, edit, edit_words="bus")
