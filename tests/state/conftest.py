import pytest

from faucet_tui.state.config import FileStateConfig, PostgresStateConfig
from tests.support.postgres import postgres, postgres_url

__all__ = ["postgres", "postgres_url"]


@pytest.fixture(params=["file", pytest.param("postgres", marks=pytest.mark.xdist_group("postgres"))])
def store(request):
    """The config of an empty store of each lasting kind."""
    if request.param == "file":
        return FileStateConfig()
    return PostgresStateConfig(url=request.getfixturevalue("postgres_url"))
