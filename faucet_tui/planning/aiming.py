"""Which row of a config a backfill runs, and into which sink."""

from dataclasses import replace

from faucet_tui.config.loading import Loaded
from faucet_tui.core.errors import FaucetError
from faucet_tui.planning.request import Request


def aimed(loaded: Loaded, row: str | None, into: str | None = None) -> Loaded:
    """Raises FaucetError, which lists the rows, if there are several and none is named."""
    if row is None and len(loaded.rows) > 1:
        listed = ", ".join(each.id for each in loaded.rows)
        raise FaucetError(
            f"the config has several rows, and a backfill is of one; pass --row with one of {listed}"
        )
    return loaded.row(loaded.row_id if row is None else row, into)


def sink_names(loaded: Loaded) -> list[str]:
    """What `into` may be."""
    pipeline = loaded.require().document.pipeline
    return [*(["default"] if pipeline.sink else []), *pipeline.sinks]


def with_aim(request: Request, loaded: Loaded) -> Request:
    """The request, naming the row and the sink that `loaded` looks at."""
    return replace(request, row=loaded.row_id if len(loaded.rows) > 1 else None, into=loaded.into)
