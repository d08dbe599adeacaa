from faucet_tui.core.text import compact, counted, nearest, printable, shorten


def test_control_characters_are_spelled_out():
    assert printable("é\x1b[31m\u202e\udc80\n") == "é\\x1b[31m\\u202e\\udc80\\n"
    assert printable("a\n\t", keep="\n") == "a\n\\t"


def test_only_long_text_is_shortened():
    assert [shorten(text, 4) for text in ("abcd", "abcde")] == ["abcd", "abc…"]


def test_counts_agree_with_their_noun():
    assert [counted(1, "row"), counted(1200, "row"), counted(0, "batch")] == [
        "1 row",
        "1,200 rows",
        "0 batches",
    ]


def test_a_compact_number_fits_five_characters():
    assert [compact(n) for n in (310, 999.6, 48_200, 99_960, 2_100_000)] == [
        "310",
        "1.0k",
        "48.2k",
        "100k",
        "2.1M",
    ]


def test_the_nearest_word_is_offered_only_if_it_is_near():
    assert [nearest(word, ["path", "query"]) for word in ("pth", "PATH", "colour")] == ["path", "path", None]
