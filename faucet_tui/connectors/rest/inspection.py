"""Checks of an API, which ask for its first page."""

from contextlib import closing

from faucet_tui.connectors.http.client import Client
from faucet_tui.connectors.http.replies import BusyError, StatusError
from faucet_tui.connectors.rest.bookmark import Bookmark
from faucet_tui.connectors.rest.config import RestSourceConfig
from faucet_tui.connectors.rest.pages import NoRecordsError, Pages
from faucet_tui.core.errors import FaucetError, TransientError
from faucet_tui.data.inspection import Examination, Keys


def check_source(config: RestSourceConfig, exam: Examination) -> Keys:
    client = Client(config, config.base_url)
    with closing(client.wire):
        with exam.checking("credentials", "auth"):
            client.credentials.headers()
        with exam.checking("first page", "base_url"):
            try:
                Pages(config, client, next(iter(config.partitions), {}), Bookmark(config, None)).fetch()
            except StatusError as error:
                exam.blame("auth" if error.status in (401, 403) else "path")
                raise
            except NoRecordsError:
                exam.blame("records_path")
                raise
            except BusyError as error:
                raise FaucetError(f"{error}; a run would wait and try again") from None
            except TransientError as error:
                raise FaucetError(f"{error}; check the address, and that the server is up") from None
            exam.ok(f"{config.describe()} answers")
    return ("records_path",) if config.records_path else ("base_url",)


def preview_config(config: RestSourceConfig, limit: int) -> RestSourceConfig:
    """Someone is watching, so a failure is told at once."""
    return config.model_copy(update={"max_retries": 0})
