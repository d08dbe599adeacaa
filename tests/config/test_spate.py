import json
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faucet_tui.config.assist.field_info import meanings
from faucet_tui.config.models import introspect
from faucet_tui.config.models.document import Document
from faucet_tui.config.spate.detection import is_spate_config
from faucet_tui.config.spate.document import SpateDocument
from faucet_tui.core.secrets import scrub
from tests.support.configs import CSV_TO_JSONL, load, only, underlined, valid
from tests.support.processes import faucet

STORE = """\
pipeline:
  name: clicks
source:
  kafka:
    brokers: 127.0.0.1:9092
    topic: clicks
    group_id: loader
deserializer:
  json: {}
sink:
  clickhouse:
    table: visits
    columns: [id, page]
    shards:
      - replicas: ["http://127.0.0.1:8123"]
"""
FEED = """\
pipeline: {name: feed}
source:
  datagen:
sink:
  kafka:
    brokers: 127.0.0.1:9092
    topic: events
"""
SINK = "{kafka: {brokers: b, topic: t}}"
NO_SINK = FEED.partition("sink:")[0]
REGISTRY = "registry: {url: 'http://127.0.0.1:8081'}"
SCHEMA = "schema: {path: click.avsc}"


def reading(line):
    return STORE.replace("group_id: loader", f"group_id: loader\n    {line}")


def decoding(body):
    return STORE.replace("json: {}", body)


def pipeline(text):
    loaded = valid(text)
    assert {found.code for found in loaded.warnings} <= {"plain-password"}
    return loaded.sample_pipeline()


def test_kafka_to_clickhouse_has_spates_defaults():
    found = pipeline(STORE)
    source, sink, retry = found.source, found.sink, found.retry
    assert (found.name, found.admin, found.state.type_name) == ("clicks", None, "memory")
    assert (source.topics, source.group_id, source.unwrap) == (["clicks"], "loader", True)
    assert (source.auto_offset_reset, source.on_decode_error) == ("latest", "skip")
    assert (sink.urls, sink.table, sink.columns) == (["http://127.0.0.1:8123"], "visits", ["id", "page"])
    assert (retry.max_attempts, retry.base_ms, retry.max_ms) == (sys.maxsize, 100, 10_000)


def test_keys_with_no_effect_on_rows_draw_no_warning():
    text = reading("commit_interval: 1s\n    statistics_interval: 0s").replace(
        "name: clicks", "name: clicks\n  threads: 2\n  pinning: off"
    )
    tuning = "    batch: {max_rows: 9, linger: 1s}\n    format: native\n    validate_schema: full\n"
    outer = "  queue: {max_bytes: 1MiB}\nbackpressure: {high_ratio: 0.9}\nmetrics: {exporter: none}\n"
    assert pipeline(text + tuning + outer) == pipeline(STORE)


def test_the_shared_blocks_carry_over():
    blocks = "checkpoint: {interval: 1s}\nbackpressure: {max_inflight_bytes: 1MB}\nadmin: {listen: %s}\n"
    found = pipeline(FEED + blocks % "127.0.0.1:9100")
    assert (found.checkpoint.interval, found.backpressure.max_inflight_bytes) == (1, 1_000_000)
    assert found.admin == ("127.0.0.1", 9100)
    assert pipeline(FEED + blocks % "none").admin is None


@pytest.mark.parametrize("indent", ["  ", "    "], ids=["beside", "inside"])
def test_retry_is_read_beside_the_type_and_inside_it(indent):
    retry = pipeline(f"{FEED}{indent}retry: {{max_attempts: 3, multiplier: 1, jitter: 0, max: 2s}}").retry
    assert (retry.max_attempts, retry.backoff, retry.jitter, retry.max_ms) == (3, "fixed", False, 2000)


def test_one_named_sink_runs():
    assert pipeline(f"{NO_SINK}sinks: {{main: {SINK}}}").sink.topic.name == "t"


def test_the_consumer_gets_its_properties():
    properties = "{auto.offset.reset: smallest, partition.assignment.strategy: range, client.rack: 1.10}"
    source = pipeline(reading(f"rdkafka: {properties}")).source
    assert (source.auto_offset_reset, source.extra_client_config) == ("earliest", {"client.rack": "1.10"})


def test_the_producer_gets_its_limits():
    sink = pipeline(FEED + "    delivery_timeout: 1m\n    max_message_bytes: 2MB\n    compression: zstd").sink
    assert (sink.message_timeout, sink.compression) == (60, "zstd")
    assert sink.client_settings()["message.max.bytes"] == "2000000"


def test_clickhouse_gets_its_replicas_and_settings():
    more = "    settings: {insert_quorum: 2}\n    compression: zstd:3\n    timeouts: {end: 5s}\n"
    sink = pipeline(STORE.replace('8123"', '8123", "http://127.0.0.1:8124"') + more).sink
    assert sink.urls == ["http://127.0.0.1:8123", "http://127.0.0.1:8124"]
    assert (sink.settings, sink.compression, sink.timeouts.end) == ({"insert_quorum": "2"}, "zstd", 5)


def test_avro_comes_from_a_registry_or_a_schema():
    login = "registry: {url: 'http://127.0.0.1:8081', username: me, password: open-sesame}"
    source = pipeline(decoding(f"avro: {{{login}, prewarm_subjects: [clicks-value]}}")).source
    assert (source.value_format.schema_registry.auth.password, source.on_decode_error) == (
        "open-sesame",
        "skip",
    )
    found = pipeline(decoding(f"avro: {{mode: single_object, {SCHEMA}}}")).source.value_format
    assert (found.mode, found.writer_schema.path) == ("single_object", "click.avsc")


@pytest.mark.parametrize("section", ["deserializer: {json: {on_error: fail}}\n", ""])
def test_nothing_is_skipped_with_on_error_fail_or_with_no_deserializer(section):
    assert pipeline(STORE.replace("deserializer:\n  json: {}\n", section)).source.on_decode_error == "fail"


MISTAKES = [
    (STORE.replace("group_id", "groupid"), "unknown-key", "groupid", "source.kafka.groupid", "'group_id'"),
    (STORE.replace("  kafka:", "  kafak:"), "unknown-key", "kafak", "source.kafak", "'kafka'"),
    (
        STORE.replace("    table: visits\n", ""),
        "missing-key",
        "clickhouse",
        "sink.clickhouse.table",
        "missing",
    ),
    (STORE.replace("name: clicks", "name: ' '"), "invalid-value", "' '", "pipeline.name", "blank"),
    (STORE.replace("topic: clicks", "topic: a b"), "invalid-value", "a b", "source.kafka.topic", "topic: is"),
    (FEED.replace("events", "a b"), "invalid-value", "a b", "sink.kafka.topic", "topic: is"),
    (
        FEED + "    delivery_timeout: 2d",
        "invalid-value",
        "2d",
        "sink.kafka.delivery_timeout",
        "delivery_timeout must",
    ),
    (
        STORE.replace("http:", "tcp:"),
        "invalid-value",
        '"tcp://127.0.0.1:8123"',
        "sink.clickhouse.shards[0].replicas[0]",
        "HTTP",
    ),
    (STORE.replace("id, page", "id, id"), "conflict", "id", "sink.clickhouse.columns[1]", "twice"),
    (
        STORE + "      - replicas: ['http://b']",
        "unsupported",
        "shards",
        "sink.clickhouse.shards",
        "several shards",
    ),
    (
        STORE + "    settings: {insert_deduplicate: 0}",
        "conflict",
        "0",
        "sink.clickhouse.settings.insert_deduplicate",
        "cannot",
    ),
    (
        STORE + "    chunk: {encode_policy: skip}",
        "unsupported",
        "skip",
        "sink.clickhouse.chunk.encode_policy",
        "use fail",
    ),
    (reading("rdkafka: {group.id: x}"), "conflict", "x", "source.kafka.rdkafka.group.id", "use group_id"),
    (
        reading("rdkafka: {auto.offset.reset: soon}"),
        "invalid-value",
        "soon",
        "source.kafka.rdkafka.auto.offset.reset",
        "earliest",
    ),
    (
        reading("rdkafka: {partition.assignment.strategy: cooperative-sticky}"),
        "conflict",
        "cooperative-sticky",
        "source.kafka.rdkafka.partition.assignment.strategy",
        "refuses",
    ),
    (FEED + "    rdkafka: {acks: 1}", "conflict", "1", "sink.kafka.rdkafka.acks", "every replica"),
    (FEED + "    retry: {initial: 1m}", "conflict", "1m", "sink.kafka.retry.initial", "longest"),
    (FEED + "    batch: {}\n  batch: {}", "conflict", "batch", "sink.batch", "also set"),
    (FEED + "backpressure: {low_ratio: 0.9}", "conflict", "0.9", "backpressure.low_ratio", "below"),
    (FEED + f"deserializer: {{avro: {{{REGISTRY}}}}}", "conflict", "avro", "deserializer.avro", "are JSON"),
    (FEED.replace("datagen:", "s3: {bucket: b}"), "unsupported", "s3", "source.s3", "not supported"),
    (FEED.replace("  datagen:\n", ""), "missing-key", "source", "source", "kafka or datagen"),
    (
        STORE.replace("deserializer:", "  datagen: {}\ndeserializer:"),
        "conflict",
        "datagen",
        "source.datagen",
        "one type",
    ),
    (NO_SINK, "missing-key", "pipeline", "", "'sink'"),
    (f"{FEED}sinks: {{a: {SINK}}}", "conflict", "sinks", "sinks", "remove one"),
    (f"{NO_SINK}sinks: {{a: {SINK}, b: {SINK}}}", "unsupported", "sinks", "sinks", "Rust"),
    (decoding("json: {framing: array}"), "unsupported", "array", "deserializer.json.framing", "one record"),
    (
        decoding("json: {reject_duplicate_keys: true}"),
        "unsupported",
        "true",
        "deserializer.json.reject_duplicate_keys",
        "remove",
    ),
    (decoding("avro:"), "missing-key", "avro", "deserializer.avro", "'registry'"),
    (
        decoding(f"avro: {{mode: raw, {SCHEMA}, {REGISTRY}}}"),
        "conflict",
        "registry",
        "deserializer.avro.registry",
        "mode raw",
    ),
    (
        decoding("avro: {registry: {url: nowhere}}"),
        "invalid-value",
        "nowhere",
        "deserializer.avro.registry.url",
        "http",
    ),
    (FEED.replace("datagen:", "datagen: {seed: ${UNSET}}"), "unresolved", "${UNSET}", "", "UNSET is not set"),
    (
        FEED.replace("events", "${UNSET:?name a topic}"),
        "unresolved",
        "${UNSET:?name a topic}",
        "",
        "name a topic",
    ),
    (FEED + "# ${UNSET}", "unresolved", "${UNSET}", "", "not set"),
    (FEED.replace("events", "${env:T}"), "token", "${env:T}", "", "${NAME:-fallback}"),
    (FEED.replace("events", "${T"), "token", "${T", "", "never closed"),
    (
        FEED.replace("datagen:", "datagen: {seed: ${S:-1}, count: ${C:-many}}"),
        "invalid-value",
        "${C:-many}",
        "source.datagen.count",
        "whole number",
    ),
    (
        FEED.replace("datagen:", "datagen: {seed: ${S:-1}, cuont: 9}"),
        "unknown-key",
        "cuont",
        "source.datagen.cuont",
        "'count'",
    ),
]


@pytest.mark.parametrize(
    ("text", "code", "marked", "path", "words"), MISTAKES, ids=[f"{m[1]} {m[2]}" for m in MISTAKES]
)
def test_one_mistake_is_one_error_on_its_text_in_spates_names(text, code, marked, path, words):
    for saved in (text, "\ufeff# é\r\n" + text.replace("\n", "\r\n")):
        found = only(saved)
        assert (found.severity, found.code, underlined(saved, found), found.path) == (
            "error",
            code,
            marked,
            path,
        )
        assert words in found.message


def test_a_bad_value_hides_no_conflict_in_another_section():
    text = decoding("json: {framing: ndjson}") + "checkpoint: {interval: 5}"
    assert [underlined(text, found) for found in load(text).errors] == ["ndjson", "5"]


def test_variables_give_numbers_lists_and_text(monkeypatch):
    monkeypatch.setenv("N", "7")
    monkeypatch.setenv("EMPTY", "")
    Path(".env").write_text("COLUMNS_TO_FILL='a, b'\n")
    assert pipeline(FEED.replace("datagen:", "datagen: {partitions: ${N}}")).source.partitions == 7
    text = STORE.replace("id, page", "${COLUMNS_TO_FILL}").replace("visits", "${EMPTY:-t}$$${N}$x$${N}")
    sink = pipeline(text + "    password: ${UNSET:-}\n    user: ${N}").sink
    assert (sink.columns, sink.table, sink.password, sink.user) == (["a", "b"], "t$7$x${N}", None, "7")


def test_a_variable_is_one_line_and_is_not_searched_for_more(monkeypatch):
    monkeypatch.setenv("TABLE", "${env:HOME}")
    assert pipeline(STORE.replace("visits", "${TABLE}")).sink.table == "${env:HOME}"
    monkeypatch.setenv("TABLE", "a\nb")
    assert "line break" in only(STORE.replace("visits", "${TABLE}")).message


@pytest.mark.parametrize(
    "text",
    [
        STORE + "    password: ${PW}",
        reading("rdkafka: {sasl.password: ${PW}}"),
        STORE + "    password: 90210777",
    ],
    ids=["clickhouse", "rdkafka", "written"],
)
def test_a_value_in_a_secret_field_is_a_secret(text, monkeypatch):
    monkeypatch.setenv("PW", "90210777")
    assert "90210777" not in json.dumps(pipeline(text).fingerprint)
    assert scrub("refused 90210777") == "refused ***"


def test_a_password_that_yaml_cuts_in_two_is_not_shown(monkeypatch):
    monkeypatch.setenv("PW", "sesame,barley")
    Path("c.yaml").write_text(
        decoding("avro: {registry: {url: 'http://r', username: u, password: ${PW:-wheat}}}")
    )
    done = faucet("validate", "c.yaml")
    assert (done.returncode, "unknown key" in done.stdout) == (1, True)
    assert not any(word in done.stdout + done.stderr for word in ("sesame", "barley", "wheat"))


@pytest.mark.parametrize(
    ("text", "model"),
    [
        (STORE, SpateDocument),
        ('{"source": {"datagen": {}}}', SpateDocument),
        ("pipeline:\n  name: x\n  thr", SpateDocument),
        (STORE.replace("  name: clicks", "  na\n  b: ["), SpateDocument),
        ("", Document),
        ("pipeline:\n", Document),
        (CSV_TO_JSONL.replace("pipeline:", "pipeline:\n  name: x"), Document),
        (CSV_TO_JSONL.replace("  sink:", "sink:"), Document),
        ("source:\n  type: csv\n", Document),
        ("- source\n- x\n", Document),
    ],
)
def test_the_shape_of_a_half_typed_config_is_known(text, model):
    assert is_spate_config(text) == (model is SpateDocument)


@pytest.mark.thorough
@settings(max_examples=150)
@given(st.integers(0, len(STORE)), st.integers(0, 30), st.text("${}:-?[]\n &*a1", max_size=6))
def test_any_edit_gives_a_pipeline_or_errors_inside_the_text(at, cut, typed):
    text = STORE[:at] + typed + STORE[at + cut :]
    loaded, lines = load(text), text.split("\n")
    assert loaded.valid != bool(loaded.errors)
    for found in loaded.diagnostics:
        assert found.column <= len(lines[found.line - 1]) + 1


def test_every_key_has_help():
    waiting = [SpateDocument]
    while waiting:
        model = waiting.pop()
        for name, field in introspect.fields(model).items():
            assert meanings(model)[field.alias or name], f"{model.__name__}.{name}"
            waiting += introspect.blocks(field.annotation) or introspect.blocks(
                introspect.below(field.annotation, None, 0)
            )
