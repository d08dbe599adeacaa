from hypothesis import given
from hypothesis import strategies as st

from faucet_tui.console.config.editor import Spelling, pictured
from faucet_tui.core.text import printable

ODD = "ab \t\r\n\x0b\x0c\x1b\x1c\x85\x9b\u2028\u2029\u202e\ufeffé"


@given(st.text(ODD) | st.text())
def test_any_text_comes_back_exactly(text):
    spelling = Spelling(text)
    assert spelling.restore(spelling.editable) == text


@given(st.text(ODD))
def test_the_editor_gets_plain_lines_that_are_safe_to_draw(text):
    editable = Spelling(text).editable + "x"
    assert editable.splitlines() == editable.split("\n")
    assert printable(pictured(editable), keep="\n\t") == pictured(editable)


def test_lines_between_two_edits_keep_their_own_ends():
    spelling = Spelling("a\r\nb\nc\rd\r\ne\r\nf\x0c")
    edited = "new\n" + spelling.editable.replace("d\n", "").replace("f", "F")
    assert spelling.restore(edited) == "new\r\na\r\nb\nc\re\r\nF\x0c"
