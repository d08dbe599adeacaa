from tests.support.assist import helped, labels
from tests.support.configs import MATRIX


def test_transform_types_and_their_keys_are_offered():
    assert labels(MATRIX + "    transforms:\n      - type: fla‸") == ["flatten"]
    assert labels(MATRIX + "    transforms:\n      - type: flatten\n        config:\n          ‸") == [
        "separator"
    ]


def test_a_matrix_row_is_offered_the_keys_of_its_templates_type():
    text = MATRIX.replace("path: orders.csv", "has_h‸")
    assert labels(text) == ["has_headers"]
    assert "default true" in helped(MATRIX.replace("path: orders.csv", "has_h‸eaders: true")).facts


def test_names_that_the_config_defines_are_offered():
    assert labels(MATRIX + "    sink:\n      ref: ‸") == ["default", "mirror"]
    assert labels(MATRIX.replace("[people]", "[‸]")) == ["people"]


def test_clock_tokens_are_offered_in_a_matrix_rows_source_but_not_in_the_dlq():
    assert labels(MATRIX.replace("orders.csv", "'${now.date‸}'"))[0] == "now.date"
    assert labels(MATRIX.replace("dead.jsonl", "'${now.date‸}'")) == []
