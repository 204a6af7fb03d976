import pytest

from pipeline.manifest.prompts import NotInCaption, parse_replace, resolve_edit_prompt


@pytest.mark.parametrize(
    ("caption", "edit_prompt", "replace", "expected"),
    [
        ("a jeep", "a van", "", "a van"),
        (r"a {0} \1 jeep", "{caption}, {big} ink", "", r"a {0} \1 jeep, {big} ink"),
        ("a Jeep by a jeepney, a JEEP", "", "jeep -> Porsche car", "a Porsche car by a jeepney, a Porsche car"),
        ("a cat chases a dog", "", "cat -> dog; dog -> cat;", "a dog chases a cat"),
        ("a red car by a red wall", "", "red->blue; red  car → bus", "a bus by a blue wall"),
        ("a café (old)", "", r"CAFÉ => bar; (old) –> \1", r"a bar \1"),
        ("a red car", "{caption}, red ink", "red -> blue", "a blue car, red ink"),
        ("a red car", "a red car at night", "red -> blue", "a blue car at night"),
    ],
)
def test_resolving(caption, edit_prompt, replace, expected):
    assert resolve_edit_prompt(caption, edit_prompt, replace) == expected


def test_every_word_must_be_in_the_caption():
    with pytest.raises(NotInCaption, match="'car' is not in the caption 'a cat on a carpet'"):
        resolve_edit_prompt("a cat on a carpet", "", "cat -> dog; car -> bus")


@pytest.mark.parametrize("replace", ["cat", "cat ->", "-> dog", "a -> b, c -> d", "cat -> dog; Cat -> fox", ";"])
def test_malformed_replace(replace):
    with pytest.raises(ValueError, match="replace = "):
        parse_replace(replace)
