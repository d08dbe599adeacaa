"""Chooses where a plan's units run."""

from faucet_tui.backfill.plan.planner import Plan
from faucet_tui.backfill.run.executor import Executor
from faucet_tui.backfill.run.pool import ProcessPool
from faucet_tui.config.loader import Config
from faucet_tui.core.blocks import Extra
from faucet_tui.core.errors import FaucetError
from faucet_tui.core.startup import unblock_imports

_DASK = Extra("dask", "distributed")


def executor_for(loaded: Config, plan: Plan) -> Executor:
    """Raises FaucetError if the plan cannot run where it says."""
    if plan.scheduler is None:
        return ProcessPool()
    if not _DASK.installed:
        raise FaucetError(f"--scheduler needs the extra {_DASK.name!r}; {_DASK.advice}")
    unblock_imports()
    from faucet_tui.backfill.dask.executor import DaskExecutor

    return DaskExecutor(plan.scheduler, loaded, plan.pipeline)
