"""A write of an overwrite: tried against the table as it is going to be, which stays as it is."""

from collections.abc import Mapping
from types import MappingProxyType

from faucet_tui.connectors.postgres.encoding import Load, column_texts, known_to_fit
from faucet_tui.connectors.postgres.kinds import TEXTS, kinds_declared
from faucet_tui.connectors.postgres.loading import RECORD_FAULTS, Loading
from faucet_tui.connectors.postgres.table import Column, Columns
from faucet_tui.core.errors import RecordError
from faucet_tui.state.postgres_connection import translate


class Rehearsal(Loading):
    planned: Columns = MappingProxyType({})
    """Those of `columns` that are yet to be made."""

    @property
    def has_table(self) -> bool:
        return len(self.columns) > len(self.planned)

    def assume(self, planned: Columns) -> None:
        new = {name: column for name, column in planned.items() if name not in self.columns}
        self.planned, self.columns = {**self.planned, **new}, {**self.columns, **new}

    def create(self, types: Mapping[str, str]) -> None:
        kinds = kinds_declared(self._connection, list(types.values()))
        self.assume(
            {name: Column(kind, False, False, False) for name, kind in zip(types, kinds, strict=True)}
        )

    def apply(self, load: Load) -> None:
        """Fail on all that shows without the server."""
        self._encode(self._writable(load))

    def try_types(self, load: Load) -> None:
        """Fail on a value that its column's type cannot read. For that the values travel once more."""
        written = self._writable(load)
        for at, name in enumerate(written.step.names):
            kind = self.columns[name].kind
            if known_to_fit(written, at, kind) or (kind.base in TEXTS and not kind.delimiter):
                continue
            cast = f"CAST(given AS {kind.declared})".replace("%", "%%")
            texts = list(set(column_texts(written, at, kind)))
            try:
                self._connection.execute(f"SELECT count({cast}) FROM unnest(%b::text[]) AS given", [texts])
            except RECORD_FAULTS as error:
                message = f"{translate(error, f'{self._table.place} refused a record')}, in column {name!r}"
                raise RecordError(message) from error

    def _add(self, name: str, declared: str) -> None:
        self.create({name: declared})
