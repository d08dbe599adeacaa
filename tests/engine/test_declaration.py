"""The flow declares a known schema to the sink, on a fake clock."""

from dataclasses import replace

import pytest

from faucet_tui.core.errors import FaucetError, TransientError
from faucet_tui.data.schema import UNKNOWN, Column, Integer, Schema, String
from tests.engine.simulation import Records, World
from tests.engine.test_rules import failing

COMPLETE = Schema.of(p=String(), n=Integer())
GUESSED = COMPLETE.with_column(Column("n", Integer(), inferred=True))
OPEN = replace(COMPLETE, open=True)


def renamed(schema):
    return schema.with_columns(replace(column, name=column.name.upper()) for column in schema)


def keep_nothing(batch):
    return Records(("p", "n"), [])


@pytest.mark.parametrize("size", [0, 3])
def test_a_complete_schema_is_transformed_and_declared_once_before_any_write(size):
    world = World({"p": size}, replacing=True, schema=COMPLETE, output_schema=renamed)
    assert world.run().state == "completed"
    assert (world.sink_calls[:2], world.declared) == (["open", "declare"], [renamed(COMPLETE)])


def test_guessed_types_are_declared_only_if_nothing_was_written_and_before_publishing():
    empty, full = (World({"p": size}, replacing=True, schema=GUESSED) for size in (0, 1))
    assert (empty.run().state, full.run().state) == ("completed", "completed")
    assert (empty.sink_calls, empty.declared) == (["open", "declare", "publish"], [GUESSED])
    assert full.sink_calls == ["open", "write", "publish"]


@pytest.mark.parametrize("schema", [UNKNOWN, OPEN, Schema()])
def test_a_schema_that_does_not_list_the_fields_is_never_declared(schema):
    world = World({"p": 3}, schema=schema, batch_schema=schema, transform=keep_nothing)
    assert (world.run().state, world.sink_calls) == ("completed", ["open"])


def test_batches_that_a_filter_emptied_give_their_schema():
    world = World({"p": 3}, batch_schema=COMPLETE, transform=keep_nothing, output_schema=renamed)
    assert (world.run().state, world.declared) == ("completed", [renamed(COMPLETE)])


def test_a_schema_that_the_source_learns_while_it_reads_is_declared_at_the_end():
    world = World({"p": 0})
    world.on_poll = lambda record: setattr(world, "schema", COMPLETE)
    assert (world.run().state, world.declared) == ("completed", [COMPLETE])


def test_a_run_that_fails_or_is_stopped_declares_no_guess():
    failed = World({"p": 3}, schema=GUESSED, on_poll=failing(9, FaucetError("denied")))
    stopped = World({"p": 0}, schema=GUESSED, endless=True)
    stopped.run(1)
    stopped.flow.stop(stopped.now)
    assert (failed.run().state, stopped.run().state) == ("failed", "stopped")
    assert failed.sink_calls == stopped.sink_calls == ["open"]


@pytest.mark.parametrize("schema", [COMPLETE, GUESSED])
def test_declaring_is_retried_after_a_transient_error(schema):
    world = World({"p": 0}, schema=schema, on_declare=failing(2, TransientError("locked")))
    assert (world.run().state, world.declared) == ("completed", [schema])
    assert world.sink_calls.count("declare") == 3


@pytest.mark.parametrize(("schema", "size"), [(COMPLETE, 3), (GUESSED, 0)])
def test_any_other_error_in_declaring_fails_the_run_with_nothing_read_or_published(schema, size):
    refusal = failing(1, FaucetError("n is text"))
    world = World({"p": size}, replacing=True, dlq={}, schema=schema, on_declare=refusal)
    progress = world.run()
    assert (progress.state, progress.error, progress.rows_read) == ("failed", "n is text", 0)
    assert world.sink_calls == ["open", "declare"]


def test_transforms_that_cannot_take_the_schema_fail_the_run_before_the_sink_is_opened():
    def refuse(schema):
        raise FaucetError("cast: there is no field 'm'")

    world = World({"p": 3}, schema=COMPLETE, output_schema=refuse)
    assert (world.run().error, world.sink_calls) == ("cast: there is no field 'm'", [])
