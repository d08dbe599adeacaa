import pytest

from faucet_tui.core.secrets import scrub
from tests.support.configs import only, underlined, valid

CONFIG = """\
name: out
pipeline:
  source: {type: jsonl, config: {path: in.jsonl}}
  sink:
    type: kafka
    config:
      brokers: localhost:9092
      topic: {type: fixed, name: orders}
"""
REGISTRY = "schema_registry: {url: 'http://localhost:8081'}"


def config(*lines):
    return CONFIG + "".join(f"      {line}\n" for line in lines)


@pytest.mark.parametrize(
    ("lines", "code", "words"),
    [
        (["acks: none"], "conflict", "lost message"),
        (["acks: leader", "idempotent: true"], "conflict", "acks: all"),
        (["linger: 50"], "conflict", "a bare number is seconds"),
        (["extra_client_config: {acks: 0}"], "conflict", "use the key acks"),
        (["extra_client_config: {topic.request.required.acks: 0}"], "conflict", "use the key acks"),
        (["extra_client_config: {delivery.report.only.error: true}"], "conflict", "delivery reports"),
        (["extra_client_config: {max.in.flight: 9}"], "conflict", "order"),
        (["extra_client_config: {message.max.bytes: 5MB}"], "conflict", "whole number"),
        (["transactional_id_prefix: x"], "unsupported", "transactional_id_prefix"),
        ([f"value_format: {{type: confluent_protobuf, {REGISTRY}}}"], "unsupported", "confluent_protobuf"),
        ([f"value_format: {{type: confluent_avro, {REGISTRY}}}"], "missing-key", "value_schema"),
        (["value_schema: x"], "conflict", "confluent_avro"),
        (["value_format: {type: bytes}"], "conflict", "use json"),
        (["value_format: {type: jsn}"], "invalid-value", "json"),
        (["value_format: {type: avro, schema: {}}"], "conflict", "`inline` or `path`"),
        (["key_path: id"], "invalid-value", "such as $.id"),
        (["key_path: $.first name"], "invalid-value", "$['first name']"),
    ],
)
def test_a_mistake_is_one_error_on_its_line(lines, code, words):
    found = only(config(*lines))
    assert (found.severity, found.code, found.line) == ("error", code, 8 + len(lines))
    assert words in found.message


def test_acks_from_the_leader_alone_draws_a_warning():
    text = config("acks: leader")
    assert (only(text).severity, underlined(text, only(text))) == ("warning", "leader")


def test_the_registrys_password_is_a_secret():
    registry = "{url: 'http://localhost:8081', auth: {username: u, password: hunter-two}}"
    valid(
        config(f"value_format: {{type: confluent_avro, schema_registry: {registry}}}", "value_schema: '{}'")
    )
    assert scrub("said hunter-two") == "said ***"
