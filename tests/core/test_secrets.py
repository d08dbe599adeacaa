import json
from urllib.parse import quote

import pytest

from faucet_tui.core.errors import FaucetError, explain
from faucet_tui.core.secrets import register, scrub

SECRET = 'pé"@/\\?word'


@pytest.mark.parametrize(
    "spelled", [SECRET, quote(SECRET, safe=""), json.dumps(SECRET)[1:-1], repr(SECRET)[1:-1]]
)
def test_a_secret_is_hidden_however_it_is_spelled(spelled):
    register(SECRET)
    assert scrub(f"denied <{spelled}>") == "denied <***>"


def test_the_longer_of_two_secrets_is_hidden_whole():
    register("hunter")
    register("hunter-two")
    assert scrub("hunter-two") == "***"


def test_a_short_secret_is_hidden_only_as_a_word_and_a_blank_one_never():
    register("ab")
    register(" ")
    assert scrub("table ab") == "table ***"


def test_a_url_password_is_hidden_without_being_registered():
    assert scrub("pg://me:p@ss@host/db and http://host:80/a") == "pg://me:***@host/db and http://host:80/a"


def test_errors_are_explained_without_secrets():
    register("hunter22")
    errors = (FaucetError("no hunter22"), OSError(2, "Gone", "hunter22.db"), KeyError("hunter22"))
    assert [explain(error) for error in errors] == ["no ***", "***.db: Gone", "KeyError: '***'"]


def test_secrets_that_overlap_are_both_hidden():
    register("abcdef12")
    register("12uvwxyz")
    assert scrub("<abcdef12uvwxyz>") == "<***>"
