"""Configures how the source and the sink reach a cluster."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from faucet_tui.core import secrets
from faucet_tui.core.blocks import Block, Extra, Mark, PathText, Problem, Text

Settings = dict[str, str]
"""librdkafka's properties."""

_SECRET_KEY = re.compile(r"password|passphrase|secret|key\.pem|jaas|oauthbearer\.config")


def _topic(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name):
        raise ValueError("is not a topic's name, which has up to 249 letters, digits, '.', '_' and '-'")
    return name


TopicName = Annotated[str, AfterValidator(_topic)]


class PlainLogin(Block):
    username: Text
    """The user to log in as."""

    password: Annotated[Text, Mark.SECRET]
    """That user's password."""


class ScramLogin(PlainLogin):
    mechanism: Literal["sha256", "sha512"]
    """The hash that the user's credentials were stored with."""


class Certificates(Block):
    ca_path: PathText | None = None
    """The PEM file of the authority that signed the brokers' certificates. Unset: the system's."""

    cert_path: PathText | None = None
    """The client's PEM certificate, for brokers that ask for one."""

    key_path: PathText | None = None
    """The private key of `cert_path`."""

    key_password: Annotated[Text | None, Mark.SECRET] = None
    """The password of `key_path`, if it is encrypted."""

    def problems(self) -> Iterator[Problem]:
        if self.cert_path and not self.key_path:
            yield Problem(("cert_path",), "cert_path needs key_path")
        if self.key_path and not self.cert_path:
            yield Problem(("key_path",), "key_path needs cert_path")


class NoAuth(Block):
    """No login and no encryption."""

    type: Literal["none"] = "none"
    """How to authenticate."""

    def settings(self) -> Settings:
        return {}


class SaslPlain(Block):
    """A user and a password, sent as they are."""

    type: Literal["sasl_plain"]
    """How to authenticate."""

    config: PlainLogin
    """The user and the password."""

    def settings(self) -> Settings:
        return _sasl("PLAIN", self.config)


class SaslScram(Block):
    """A user and a password, proven by a challenge."""

    type: Literal["sasl_scram"]
    """How to authenticate."""

    config: ScramLogin
    """The mechanism, the user and the password."""

    def settings(self) -> Settings:
        return _sasl(f"SCRAM-SHA-{self.config.mechanism.removeprefix('sha')}", self.config)


def _sasl(mechanism: str, login: PlainLogin) -> Settings:
    return {
        "security.protocol": "sasl_plaintext",
        "sasl.mechanism": mechanism,
        "sasl.username": login.username,
        "sasl.password": login.password,
    }


class Ssl(Block):
    """TLS, with or without a client certificate."""

    type: Literal["ssl"]
    """How to authenticate."""

    config: Certificates = Field(default_factory=Certificates)
    """The certificates."""

    def settings(self) -> Settings:
        given = {
            "security.protocol": "ssl",
            "ssl.ca.location": self.config.ca_path,
            "ssl.certificate.location": self.config.cert_path,
            "ssl.key.location": self.config.key_path,
            "ssl.key.password": self.config.key_password,
        }
        return {key: value for key, value in given.items() if value is not None}


class LoginOverTls(Block):
    sasl: Annotated[SaslPlain | SaslScram, Field(discriminator="type")]
    """The login: an auth of type `sasl_plain` or `sasl_scram`."""

    ssl: Ssl = Field(default_factory=lambda: Ssl(type="ssl"))
    """The certificates: an auth of type `ssl`."""


class SaslSsl(Block):
    """A login over TLS."""

    type: Literal["sasl_ssl"]
    """How to authenticate."""

    config: LoginOverTls
    """The login and the certificates."""

    def settings(self) -> Settings:
        return {**self.config.sasl.settings(), **self.config.ssl.settings(), "security.protocol": "sasl_ssl"}


Auth = Annotated[NoAuth | SaslPlain | SaslScram | Ssl | SaslSsl, Field(discriminator="type")]


def _hide_secrets(properties: object) -> object:
    """Runs before validation, so that no diagnostic about the mapping quotes them."""
    if isinstance(properties, dict):
        for key, value in properties.items():
            if _SECRET_KEY.search(str(key).lower()) and isinstance(value, str | int | float):
                for text in (str(value), *str(value).splitlines()):
                    secrets.register(text)
    return properties


def _property(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) else value


Property = Annotated[str, BeforeValidator(_property, json_schema_input_type=str | float | bool)]


class KafkaConnection(Block):
    extra = Extra("kafka", "confluent_kafka")

    reserved: ClassVar[Mapping[str, str]] = {}
    """Properties that `extra_client_config` may not change, each with the reason."""

    brokers: Annotated[Text, Mark.TUNING, Field(examples=["localhost:9092"])]
    """Where to find the cluster: `host:port`, or several with commas between."""

    auth: Annotated[Auth, Mark.TUNING] = Field(default_factory=NoAuth)
    """How to log in, and whether to use TLS."""

    extra_client_config: Annotated[dict[str, Property], BeforeValidator(_hide_secrets), Mark.TUNING] = Field(
        default_factory=dict
    )
    """More librdkafka properties. Those that could lose messages are refused."""

    def own_settings(self) -> Settings:
        """Gives the properties that follow from a source's or a sink's other keys."""
        return {}

    def client_settings(self) -> Settings:
        """Gives all the properties that a client is made with."""
        return {
            "client.id": "faucet-tui",
            "enable.metrics.push": "false",
            **self.auth.settings(),
            **self.own_settings(),
            **self.extra_client_config,
            "bootstrap.servers": self.brokers,
        }

    def problems(self) -> Iterator[Problem]:
        reserved = dict.fromkeys(("bootstrap.servers", "metadata.broker.list"), "use the key brokers")
        reserved |= self.reserved
        own = self.own_settings()
        for key, value in self.extra_client_config.items():
            # librdkafka takes a topic's properties with or without this prefix.
            name = key.removeprefix("topic.")
            if name in reserved and value.lower() != own.get(name):
                yield Problem(("extra_client_config", key), f"{key} cannot be set here: {reserved[name]}")
