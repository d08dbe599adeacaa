"""Writes each delivery as one insert, under a token that lets ClickHouse drop a repeat of it."""

import logging
import re
import threading
import uuid
from collections.abc import Iterable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, NamedTuple

from faucet_tui.connectors.clickhouse.client import Servers
from faucet_tui.connectors.clickhouse.config import ClickhouseSinkConfig
from faucet_tui.connectors.clickhouse.table import Table
from faucet_tui.core.errors import FaucetError, RecordError, TransientError
from faucet_tui.data.batch import Batch
from faucet_tui.data.evolve import Policy, list_mismatches
from faucet_tui.data.schema import Schema
from faucet_tui.data.sink import Opening, Sink, Write

log = logging.getLogger(__name__)

_SERVER_DEDUPLICATES = re.compile(r"$|Replicated|Shared|Distributed|Null")
"""These engines honour a token, or hand it on. A view has no engine."""
_WINDOW = re.compile(r"non_replicated_deduplication_window = [1-9]")


class Payload(NamedTuple):
    """Holds a batch's encoded blocks, and the batch, to be encoded again if the table is altered."""

    batch: Batch
    table: Table | None = None
    blocks: bytes = b""


class ClickhouseSink(Sink[Payload]):
    writers = 4

    _table: Table
    _policy: Policy
    _rejects_records = False

    def __init__(self, config: ClickhouseSinkConfig) -> None:
        self._config = config
        self._servers = Servers(config)
        self._outcomes: dict[int, SimpleQueue[Exception | None]] = {}

    def open(self, opening: Opening) -> None:
        self._policy = Policy.for_sink(opening.drift, self._config, ours=False)
        self._rejects_records = opening.sifting and not self._policy.strict
        self._table = Table(self._config, self._servers.definition(), self._policy)
        engine = self._table.definition.engine
        if not _SERVER_DEDUPLICATES.match(engine) and not _WINDOW.search(engine):
            log.warning(
                "table %s %s, so an insert that is retried may be stored twice",
                ".".join(self._config.target),
                "does not set non_replicated_deduplication_window"
                if "MergeTree" in engine
                else "is no MergeTree",
            )

    def declare(self, schema: Schema) -> None:
        self._table = self._with_columns(self._table, [schema])
        if (mismatches := self._table.check(schema)) and not self._rejects_records:
            raise FaucetError(list_mismatches(mismatches))

    def prepare(self, batch: Batch) -> Payload:
        table = self._table
        # A refusal is left to `write`, which can first ask whether the table has been fixed.
        with suppress(RecordError):
            return Payload(batch, table, table.encode(batch))
        return Payload(batch)

    def write(self, write: Write[Payload]) -> None:
        # The driver cannot abandon a request, so it runs on a thread that `interrupt` can leave behind.
        outcome = self._outcomes[write.lane] = SimpleQueue()
        threading.Thread(target=self._deliver, args=(write, outcome), daemon=True).start()
        if error := outcome.get():
            raise error

    def interrupt(self, lane: int) -> None:
        if outcome := self._outcomes.get(lane):
            outcome.put(TransientError(f"{self._config.describe()}: gave up waiting for an insert's reply"))

    def close(self) -> None:
        self._servers.close()

    def _deliver(self, write: Write[Payload], outcome: SimpleQueue[Exception | None]) -> None:
        try:
            self._insert_with_current_columns(write)
        except Exception as error:
            outcome.put(error)
        else:
            outcome.put(None)

    def _insert_with_current_columns(self, write: Write[Payload]) -> None:
        table = self._table
        try:
            self._insert(write, table)
        except TransientError:
            raise
        except FaucetError:
            current = Table(self._config, self._servers.definition(), self._policy)
            current = self._with_columns(current, (one.batch.schema for one in write.parcels))
            if current.definition == table.definition:
                raise
            self._table = current
            self._insert(write, current)

    def _with_columns(self, table: Table, schemas: Iterable[Schema]) -> Table:
        """Adds the columns that the table lacks, if the policy allows that."""
        for schema in schemas if table.adds_columns else ():
            if statements := table.additions(schema):
                for statement in statements:
                    self._servers.alter(statement)
                    log.info("ran %s", statement)
                table = Table(self._config, self._servers.definition(), self._policy)
        return table

    def _insert(self, write: Write[Payload], table: Table) -> None:
        try:
            blocks = [one.blocks if one.table is table else table.encode(one.batch) for one in write.parcels]
        except RecordError as error:
            raise (FaucetError(str(error)) if self._policy.strict else error) from None
        self._servers.insert(b"".join([table.statement, *blocks]), self._settings(write.token))

    def _settings(self, token: str) -> dict[str, Any]:
        gathered = {"wait_for_async_insert": 1, "async_insert_deduplicate": 1}
        return {
            **self._config.settings,
            **(gathered if self._config.async_insert else {}),
            "async_insert": int(self._config.async_insert),
            "insert_deduplicate": 1,
            # With no token ClickHouse compares contents, and would drop a batch that only equals another.
            "insert_deduplication_token": token or uuid.uuid4().hex,
            "wait_end_of_query": 1,
            "distributed_foreground_insert": 1,
            "input_format_defaults_for_omitted_fields": 1,
            "input_format_null_as_default": 0,
            "input_format_native_allow_types_conversion": 0,
        }
