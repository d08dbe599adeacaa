"""What the flags of `run` change in each row's pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from faucet_tui.config.clock import Clock
from faucet_tui.config.loaded import Loaded
from faucet_tui.config.pipeline import Pipeline
from faucet_tui.core.errors import FaucetError
from faucet_tui.state.config import FileStateConfig


@dataclass(frozen=True, slots=True)
class Overrides:
    now: datetime
    state_path: Path | None = None
    dry_run: bool = False
    limit: int | None = None

    def pipeline(self, row: Loaded) -> Pipeline:
        try:
            pipeline = replace(row.pipeline(Clock(self.now)), dry_run=self.dry_run, limit=self.limit)
        except FaucetError as error:
            if len(row.rows) == 1:
                raise
            raise FaucetError(f"row {row.row_id}: {error}") from None
        if self.state_path and isinstance(pipeline.state, FileStateConfig):
            pipeline = replace(pipeline, state=FileStateConfig(path=str(self.state_path)))
        # The address is the live run's, and what watches it must not count a trial's rows.
        return replace(pipeline, admin=None) if pipeline.trial else pipeline

    def notices(self, pipelines: Sequence[Pipeline]) -> list[str]:
        others = {each.state.type_name for each in pipelines if not isinstance(each.state, FileStateConfig)}
        if not self.state_path:
            return []
        return [f"--state-path moves only a file store, so the {kind} one is used" for kind in sorted(others)]
