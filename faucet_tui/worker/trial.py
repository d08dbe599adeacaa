"""`--dry-run` and `--limit`: a run that starts where a real one would, and moves no position."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields

from faucet_tui.config.pipeline import Pipeline
from faucet_tui.core.errors import FaucetError
from faucet_tui.core.text import counted
from faucet_tui.data.inspection import offered
from faucet_tui.state.config import MemoryStateConfig
from faucet_tui.state.database import Database
from faucet_tui.state.positions import Positions


@contextmanager
def scratch_store(pipeline: Pipeline) -> Iterator[Database]:
    """A copy in memory of what the pipeline has saved, which may be locked and cleared like the original."""
    with MemoryStateConfig().open() as scratch:
        if pipeline.state.exists():
            with pipeline.state.open() as database:
                original, copy = Positions(database, pipeline.key), Positions(scratch, pipeline.key)
                copy.save(original.load())
                copy.adopt(original.fingerprint())
        yield scratch


def consequence(pipeline: Pipeline) -> str:
    if pipeline.dry_run or pipeline.limit is None:
        return "a dry run: nothing is written, and no position is saved"
    rows = counted(pipeline.limit, "row")
    if pipeline.replacing:
        return f"--limit replaces all of {pipeline.sink.describe()} with at most {rows}"
    return f"--limit writes at most {rows} and saves no position, so the next run writes them again"


class _Continuing(Pipeline):
    """Outside its group a source is read whole, yet what the group has written must not be replaced."""

    @property
    def replacing(self) -> bool:
        return False


def outside_its_group(pipeline: Pipeline, positions: Positions, *, restart: bool) -> Pipeline:
    """Joining would take partitions from the live members. Puts the group's place into `positions`."""
    source = pipeline.source
    undisturbing, group_positions = offered(source, "preview_config"), offered(source, "group_positions")
    if undisturbing is None or group_positions is None:
        raise FaucetError(
            f"--dry-run and --limit would disturb the other readers of {source.describe()}; "
            "look at its rows with `faucet-tui preview`"
        )
    alone = undisturbing(source, pipeline.limit)
    if not restart:
        positions.save(group_positions(alone))
    parts = {field.name: getattr(pipeline, field.name) for field in fields(pipeline)}
    return _Continuing(**parts | {"source": alone})
