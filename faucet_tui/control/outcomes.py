"""Telling a run that went wrong from a launch that never got going."""

from faucet_tui.control.messages import RunSnapshot


def went_wrong(run: RunSnapshot) -> bool:
    progress = run.progress
    lost_windows = progress.backfill and progress.backfill.counts["failed"]
    harmed = progress.state in ("failed", "crashed") or progress.error or progress.abandoned_batches
    return not progress.live and bool(harmed or lost_windows)


def false_start(run: RunSnapshot) -> bool:
    """It was refused, or failed before it reached any data. A scheduler makes these by the hundred."""
    progress = run.progress
    if progress.state != "failed":
        return False
    if progress.remedies:
        # A sink can refuse after the source has opened its partitions.
        return run.kind == "backfill" or not progress.rows_written
    tried_windows = progress.backfill and progress.backfill.counts["failed"]
    return not (progress.partitions or progress.rows_read or progress.rows_written or tried_windows)
