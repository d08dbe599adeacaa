"""Running one unit on the engine, in whichever process it was sent to."""

import functools

from faucet_tui.backfill.executor import Task
from faucet_tui.backfill.recipe import Recipe
from faucet_tui.config.loading import Loaded
from faucet_tui.core.errors import FaucetError
from faucet_tui.engine.engine import Engine
from faucet_tui.planning.units import pipeline_of


def engine_for(task: Task) -> Engine:
    """It is given no positions, so it reads from the beginning and leaves the live run's alone."""
    pipeline = pipeline_of(_loaded(task.recipe), task.unit)
    return Engine(pipeline, may_create=task.may_create)


@functools.lru_cache(maxsize=1)
def _loaded(recipe: Recipe) -> Loaded:
    loaded = recipe.load()
    if not loaded.valid:
        raise FaucetError(f"{recipe.path} no longer loads: {loaded.errors[0].message}")
    return loaded
