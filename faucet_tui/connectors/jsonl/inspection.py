"""Checks JSON lines files as any text file."""

from faucet_tui.connectors.files.inspection import check_sink, check_source

__all__ = ["check_sink", "check_source"]
