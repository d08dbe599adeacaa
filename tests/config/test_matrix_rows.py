import copy
import json
import pickle

import pytest
from ruamel.yaml import YAML

from faucet_tui.config.display import effective_yaml
from faucet_tui.config.models.matrix_rows import MatrixRowInfo
from faucet_tui.core.errors import FaucetError
from tests.support.configs import CSV_TO_JSONL as CSV
from tests.support.configs import MATRIX, load, only, underlined, valid

SHARED_AUTH = """\
auth:
  shop: {type: static, config: {token: "${secret:SHOP_TOKEN}"}}
pipeline:
  source: {type: datagen}
  sink: {type: http, config: {url: "https://shop.invalid/in", auth: {ref: shop}}}
"""


def pipeline(text, row):
    return valid(text).row(row).sample_pipeline()


def transforms(text):
    return [each.type_name for each in pipeline(text, "orders").transforms]


def test_a_config_without_a_matrix_is_one_matrix_row():
    loaded = valid(CSV)
    assert [(row.id, row.source_type, row.sink_type) for row in loaded.rows] == [("row-0", "csv", "jsonl")]
    assert loaded.sample_pipeline().key == "orders::row-0"


def test_each_matrix_row_is_its_template_with_its_own_config_merged_over(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    loaded = valid(MATRIX)
    assert loaded.warnings == []
    output = str(tmp_path.resolve() / "all.jsonl")
    assert loaded.rows[1] == MatrixRowInfo(
        "orders", ("people",), ("daily", "files"), "active", "csv", "jsonl", output
    )
    made = [loaded.row(name).sample_pipeline() for name in ("people", "orders")]
    assert [(each.key, each.source.path, each.source.delimiter, each.sink.path) for each in made] == [
        ("shop::people", "people.csv", ";", "people.jsonl"),
        ("shop::orders", "orders.csv", ";", "all.jsonl"),
    ]
    assert pickle.loads(pickle.dumps(made[1])) == made[1]


def test_the_first_matrix_row_that_runs_by_default_is_selected():
    text = MATRIX.replace("people.csv}", "people.csv}, status: draft")
    assert valid(MATRIX).row_id == "people"
    assert valid(text).row_id == "orders"
    assert (only(text).severity, only(text).code) == ("warning", "parked-row")


def test_a_matrix_row_that_is_not_there_is_refused_with_the_names():
    with pytest.raises(FaucetError, match="the matrix rows are people, orders"):
        valid(MATRIX).row("order")


def test_into_swaps_in_a_named_sink_as_it_stands():
    loaded = valid(MATRIX).row("people", into="mirror")
    assert (loaded.row_id, loaded.into, loaded.sample_pipeline().sink.table_name) == (
        "people",
        "mirror",
        "orders",
    )
    assert loaded.locate(("pipeline", "sink", "config", "table_name"), "x").line == 16
    with pytest.raises(FaucetError, match="the sinks are mirror, default"):
        loaded.row("people", into="miror")


def test_an_incomplete_template_is_no_error_until_it_is_used():
    loaded = valid(MATRIX.replace(", table_name: orders", ""))
    assert loaded.warnings == []
    with pytest.raises(FaucetError, match="'table_name' is missing"):
        loaded.row("people", into="mirror")


def test_a_mistake_in_an_unused_template_is_only_a_warning():
    found = only(MATRIX.replace("table_name", "tabel_name"))
    assert (found.severity, found.path) == ("warning", "pipeline.sinks.mirror.config.tabel_name")


def test_transforms_go_from_the_pipeline_to_the_source_to_the_row():
    own = MATRIX + "    transforms: [{type: flatten}]\n"
    assert transforms(own) == ["drop", "set", "flatten"]
    assert transforms(own.replace("tags: [files]", "inherit_transforms: false")) == ["set", "flatten"]
    assert transforms(own + "    inherit_transforms: false\n") == ["flatten"]


def test_transforms_are_in_the_fingerprint_but_not_their_secrets_nor_the_dlq():
    text = MATRIX + "    transforms: [{type: hash, config: {fields: [mail], salt: coarse-sea-salt}}]\n"
    loaded = valid(text).row("orders")
    assert loaded.fingerprint["transforms[0].fields"] == '["note"]'
    assert loaded.fingerprint["transforms[2].type"] == "hash"
    assert "coarse" not in repr([loaded.fingerprint, loaded.effective, effective_yaml(loaded)])
    assert valid(text + "    dlq: null\n").row("orders").fingerprint == loaded.fingerprint


def test_a_matrix_row_may_have_its_own_dlq_or_none_and_its_own_state():
    shared = pipeline(MATRIX, "orders").dlq
    assert (shared.sink.append, shared.takes_batches, shared.max_failures_total) == (True, False, 5)
    assert pipeline(MATRIX + "    dlq: null\n", "orders").dlq is None
    text = MATRIX + "    dlq: {sink: {type: stdout}, on_batch_error: dlq_all}\n    state: {type: memory}\n"
    own = pipeline(text, "orders")
    assert (own.dlq.sink.type_name, own.dlq.takes_batches, own.dlq.max_failures_total) == (
        "stdout",
        True,
        None,
    )
    assert (own.state.type_name, pipeline(text, "people").state.type_name) == ("memory", "file")


def test_clock_tokens_belong_to_the_matrix_row_whose_source_has_them():
    loaded = valid(MATRIX.replace("orders.csv", "'${backfill.start_date}.csv'") + "backfill: {window: 1d}\n")
    assert (loaded.row("people").needs_backfill, loaded.row("orders").needs_backfill) == (False, True)


def test_locate_finds_where_a_matrix_rows_value_was_written():
    loaded = valid(MATRIX).row("orders")
    found = [loaded.locate(("pipeline", "source", "config", key), "x") for key in ("path", "delimiter")]
    assert [(underlined(MATRIX, each), each.path) for each in found] == [
        ("orders.csv", "matrix[1].source.config.path"),
        ('";"', "pipeline.sources.files.config.delimiter"),
    ]


def test_the_effective_config_has_a_document_for_each_matrix_row():
    loaded = valid(MATRIX)
    people, orders = (each["pipeline"] for each in YAML(typ="safe").load_all(effective_yaml(loaded)))
    assert (people["source"]["config"]["path"], orders["source"]["config"]["path"]) == (
        "people.csv",
        "orders.csv",
    )
    assert loaded.effective["pipeline.transforms[1].type"] == "set"
    assert loaded.effective["pipeline.dlq.sink.config.append"] == "true"


OVERWRITE = "{type: sqlite, config: {database_url: d.db, table_name: t, write_mode: overwrite}}"
MISTAKES = [
    ('delimiter: ";"', "compression: zip", "invalid-value", "pipeline.sources.files.config.compression"),
    ('delimiter: ";"', "delimeter: x", "unknown-key", "pipeline.sources.files.config.delimeter"),
    ("type: csv", "type: cvs", "unknown-type", "pipeline.sources.files.type"),
    ("path: orders.csv", "", "missing-key", "matrix[1].source.config.path"),
    ("files, config: {path: o", "fils, config: {path: o", "unknown-name", "matrix[1].source.ref"),
    ("ref: files, config: {path: o", "config: {path: o", "missing-key", "matrix[1].source"),
    ("mirror:", "default:", "conflict", "pipeline.sinks.default"),
    ("id: orders", "id: now", "conflict", "matrix[1].id"),
    ("id: orders", "id: people", "conflict", "matrix[1].id"),
    ("[people]", "[peple]", "unknown-name", "matrix[1].depends_on[0]"),
    ("[people]", "[orders]", "cycle", "matrix[1].depends_on"),
    ("[daily]", "[Daily]", "invalid-value", "matrix[1].tags[0]"),
    ("people.jsonl", "./all.jsonl", "shared-output", "pipeline.sink.config.path"),
    ("dead.jsonl", "people.jsonl", "shared-output", "pipeline.dlq.sink.config.path"),
    ("dead.jsonl", "orders.csv", "own-output", "pipeline.dlq.sink.config.path"),
    (
        "{type: jsonl, config: {path: dead.jsonl}}",
        OVERWRITE,
        "conflict",
        "pipeline.dlq.sink.config.write_mode",
    ),
    ("dead.jsonl", "'${now.date}.jsonl'", "token", "pipeline.dlq.sink.config.path"),
    ("total: 5", "total: 0", "invalid-value", "pipeline.dlq.max_failures_total"),
    ("type: drop", "type: dorp", "unknown-type", "pipeline.transforms[0].type"),
    ("[note]", "['${now.date}']", "token", "pipeline.transforms[0].config.fields[0]"),
]


@pytest.mark.parametrize(("old", "new", "code", "path"), MISTAKES, ids=[f"{m[2]} {m[3]}" for m in MISTAKES])
def test_a_mistake_is_one_error_where_it_is_written_however_many_matrix_rows_share_it(old, new, code, path):
    found = only(MATRIX.replace(old, new))
    assert (found.severity, found.code, found.path) == ("error", code, path)


def test_a_cycle_of_matrix_rows_is_named():
    found = only(MATRIX.replace("id: people", "id: people\n    depends_on: [orders]"))
    assert "orders → people → orders" in found.message


def places(value, keys=()):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield (*keys, key)
        if isinstance(item, dict | list):
            yield from places(item, (*keys, key))


@pytest.mark.thorough
@pytest.mark.parametrize("junk", [None, 7, [{}], {}])
def test_any_value_in_any_place_is_either_valid_or_explained(junk):
    whole = YAML(typ="safe").load(MATRIX)
    for *above, last in places(whole):
        holder = changed = copy.deepcopy(whole)
        for key in above:
            holder = holder[key]
        holder[last] = junk
        loaded = load(json.dumps(changed))
        assert loaded.valid != bool(loaded.errors), (above, last)


@pytest.mark.parametrize(
    ("config", "kind"),
    [('token: "${secret:SHOP_TOKEN}"', "bearer"), ('username: u, password: "${secret:SHOP_TOKEN}"', "basic")],
)
def test_a_connector_may_name_a_shared_auth(config, kind, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "shop-token-4711")
    loaded = valid(SHARED_AUTH.replace('token: "${secret:SHOP_TOKEN}"', config))
    assert loaded.sample_pipeline().sink.auth.type == kind
    assert "4711" not in repr([loaded.fingerprint, loaded.effective])


@pytest.mark.parametrize(
    ("old", "new", "code", "path"),
    [
        ("ref: shop", "ref: store", "unknown-name", "pipeline.sink.config.auth.ref"),
        ("ref: shop", "ref: shop, type: none", "conflict", "pipeline.sink.config.auth.ref"),
        ("token:", "tokn:", "unknown-key", "auth.shop.config.tokn"),
        ("static", "oauth2_refresh", "unsupported", "auth.shop.type"),
        ('"${secret:SHOP_TOKEN}"', "shop-token-4711", "plain-password", "auth.shop.config.token"),
    ],
)
def test_a_mistake_in_shared_auth_is_marked_where_it_is_written(old, new, code, path, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "shop-token-4711")
    found = only(SHARED_AUTH.replace(old, new))
    assert (found.code, found.path) == (code, path)
