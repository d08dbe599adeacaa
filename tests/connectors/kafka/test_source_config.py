import pytest

from faucet_tui.config.clock import Clock
from faucet_tui.core.secrets import scrub
from tests.support.configs import only, underlined, valid


def config(*lines, group="group_id: loaders", brokers="localhost:9092"):
    keys = "".join(f"      {line}\n" for line in (f"brokers: {brokers}", "topics: [orders]", group, *lines))
    return f"pipeline:\n  sink: {{type: stdout}}\n  source:\n    type: kafka\n    config:\n{keys}"


def pipeline(*lines, **keys):
    return valid(config(*lines, **keys)).pipeline(Clock.sample())


@pytest.mark.parametrize(
    "setting",
    [
        "enable.auto.commit: true",
        "enable.auto.offset.store: 'TRUE'",
        "auto.offset.reset: latest",
        "topic.auto.offset.reset: latest",
        "partition.assignment.strategy: range",
        "group.protocol: consumer",
        "enable.partition.eof: false",
        "group.id: other",
        "bootstrap.servers: other",
    ],
)
def test_a_property_that_could_lose_messages_is_refused(setting):
    found = only(config(f"extra_client_config: {{{setting}}}"))
    assert found.severity == "error"
    assert f"{setting.partition(':')[0]} cannot be set here" in found.message


def test_other_properties_reach_the_client_as_text():
    given = "extra_client_config: {enable.auto.commit: false, fetch.min.bytes: 5, check.crcs: true}"
    settings = pipeline(given).source.client_settings()
    assert (settings["fetch.min.bytes"], settings["check.crcs"]) == ("5", "true")


def test_secrets_are_hidden_wherever_they_are_written():
    auth = "auth: {type: sasl_plain, config: {username: ingest, password: first-secret}}"
    valid(config(auth, "extra_client_config: {ssl.key.password: second-secret, client.rack: north-1}"))
    assert scrub("first-secret second-secret north-1") == "*** *** north-1"


def test_the_fingerprint_holds_what_is_read_but_not_how_it_is_reached():
    auth = "auth: {type: sasl_plain, config: {username: ingest, password: a-secret}}"
    tuned = pipeline(auth, "session_timeout: 9", "extra_client_config: {a: b}", brokers="other:9092")
    assert tuned.fingerprint == pipeline().fingerprint != pipeline("unwrap: true").fingerprint


def test_a_timeout_is_seconds_or_a_duration():
    assert pipeline("idle_timeout: 90").source.idle_timeout == 90
    assert pipeline("idle_timeout: 1m 30s").source.idle_timeout == 90


def test_only_a_read_between_times_needs_no_group():
    assert "group_id is needed" in only(config(group="")).message
    source = pipeline("start_time: ${backfill.start}", "end_time: ${backfill.end}", group="").source
    assert (source.endless, source.continues, source.shared) == (False, False, False)


@pytest.mark.parametrize(
    ("lines", "place", "words"),
    [
        (["start_time: 2026-06-01T00:00:00"], "2026-06-01T00:00:00", "with its zone"),
        (["start_time: 1780000000"], "1780000000", "with its zone"),
        (["start_time: 2026-06-02T00:00Z", "end_time: 2026-06-01T00:00Z"], "2026-06-01T00:00Z", "after"),
        (["value_format: {type: bytes}", "unwrap: true"], "true", "objects"),
        (["idle_timeout: 0"], "0", "idle_timeout"),
    ],
)
def test_a_mistake_is_pointed_at(lines, place, words):
    found = only(text := config(*lines))
    assert underlined(text, found) == place
    assert words in found.message
