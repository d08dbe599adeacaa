from typing import Annotated, ClassVar, Literal

from pydantic import Field

from faucet_tui.connectors.http.auth_config import Caller
from faucet_tui.connectors.http.fields import Method, Url, address_of
from faucet_tui.core.blocks import Block, Mark
from faucet_tui.data.configs import SinkConfig


class BatchMode(Block):
    type: Literal["Individual", "Array"] = "Individual"
    """`Individual`: a request for each record. `Array`: a JSON array of records in each request."""


class HttpSinkConfig(Caller, SinkConfig):
    """Sends records as JSON to a URL."""

    type_name: ClassVar[str] = "http"
    implementation: ClassVar[str] = "faucet_tui.connectors.http.sink:HttpSink"

    url: Annotated[Url, Field(examples=["https://api.example.com/events"])]
    """Where the records go. A redirect is not followed."""

    method: Method = "POST"
    """The method of each request."""

    batch_mode: Annotated[BatchMode, Mark.TUNING] = Field(default_factory=BatchMode)
    """How many records a request holds."""

    batch_size: Annotated[int | None, Field(ge=0, le=1_000_000), Mark.TUNING] = 1000
    """The most records in an `Array` request. 0: all that are written together."""

    concurrency: Annotated[int, Field(ge=1, le=256), Mark.TUNING] = 1
    """How many requests may be under way. Above 1, records arrive in any order."""

    max_retries: Annotated[int, Field(ge=0, le=100), Mark.TUNING] = 3
    """How often a request is repeated before its write counts as failed, and `resilience.retry` applies."""

    def describe(self) -> str:
        return f"http {address_of(self.url)}"
