from functools import partial

import pytest

from tests.support.mysql import mysql, mysql_url
from tests.support.postgres import postgres, postgres_url, sql

__all__ = ["mysql", "mysql_url", "postgres", "postgres_url"]


@pytest.fixture
def run(postgres_url):
    """Runs SQL in the test's database."""
    return partial(sql, postgres_url)
