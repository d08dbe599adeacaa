import json

from ruamel.yaml import YAML

from faucet_tui.config.display import effective_yaml
from faucet_tui.core import secrets
from tests.support.configs import CSV_TO_JSONL as CSV
from tests.support.configs import SQLITE_BACKFILL as SQL
from tests.support.configs import load, underlined, valid

SPATE = "pipeline: {name: n}\nsource: {datagen: {}}\nsink:\n  kafka: {brokers: b, topic: events}"


def test_defaults_are_filled_in_and_only_the_clocks_tokens_are_left():
    effective = valid(SQL).effective
    assert effective["name"] == "faucet"
    assert effective["pipeline.source.config.database_url"] == "sqlite:./data/app.db"
    assert "'${backfill.start_date}'" in effective["pipeline.source.config.query"]
    assert effective["pipeline.sink.config.key"] == '["id"]'
    assert effective["checkpoint.drain_timeout"] == "25s"
    assert effective["backpressure.max_inflight_bytes"] == "256MiB"
    assert valid(SQL).sample_pipeline().effective == effective


def test_a_value_is_the_same_however_it_is_spelled_and_is_never_rounded():
    def interval(text):
        return valid(CSV + f"checkpoint: {{interval: {text}}}").effective["checkpoint.interval"]

    assert [interval(text) for text in ("60s", "1m", "4250ms")] == ["1m", "1m", "4.25s"]


def test_secrets_are_masked(monkeypatch):
    monkeypatch.setenv("FT_V", "abc")
    loaded = valid(CSV.replace("in.csv", "x${secret:FT_V}y/${now.date}"))
    assert loaded.effective["pipeline.source.config.path"] == "x***y/${now.date}"
    assert "abc" not in effective_yaml(loaded)


def test_the_yaml_marks_defaults_and_is_itself_a_config_that_means_the_same():
    text = effective_yaml(valid(SQL))
    assert "  interval: 1s\n" in text
    assert "  drain_timeout: 25s # default\n" in text
    assert YAML().load(text)["pipeline"]["state"]["config"] == {"path": "./state"}
    assert valid(text).effective == valid(SQL).effective


def test_a_key_path_is_located_at_or_near_its_key_in_either_shape():
    def located(text, *keys):
        found = load(text).config.locate(("pipeline", "sink", "config", *keys), "no", "error", "doctor")
        return underlined(text, found), found.path

    assert located(SQL, "key", 0) == ("id", "pipeline.sink.config.key[0]")
    assert located(SQL, "create_table")[0] == "config"
    assert located(SPATE, "topic", "name") == ("events", "sink.kafka.topic")


def test_a_drafts_secrets_take_the_place_of_the_last_drafts():
    secrets.register("for-good")
    for typed in ("hunter", "for-good", "sesame"):
        with secrets.draft_scope():
            secrets.register(typed)
            assert secrets.scrub(typed) == "***"
    assert secrets.scrub("hunter for-good sesame") == "hunter *** ***"


def test_a_query_of_several_lines_is_shown_as_such_unless_it_needs_escapes():
    def shown(query):
        source = {"type": "sqlite", "config": {"database_url": "a.db", "query": query}}
        text = effective_yaml(valid(json.dumps({"pipeline": {"source": source, "sink": {"type": "stdout"}}})))
        assert YAML().load(text)["pipeline"]["source"]["config"]["query"] == query
        return text

    assert "query: |\n        SELECT *\n          FROM t\n" in shown("SELECT *\n  FROM t\n")
    assert "\x1b" not in shown("SELECT '\x1b[2J'\nFROM t")
