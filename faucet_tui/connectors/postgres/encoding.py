"""Values as the text that COPY reads into given columns."""

import re
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from functools import partial
from types import NoneType
from typing import Any, NamedTuple

from faucet_tui.connectors.postgres.arrays import spell_array
from faucet_tui.connectors.postgres.batch import CopyRows
from faucet_tui.connectors.postgres.exactness import check_for, decorated_row
from faucet_tui.connectors.postgres.kinds import INTEGERS, JSONS, NUMBERS, Kind
from faucet_tui.connectors.sql.numerals import AS_A_NUMBER
from faucet_tui.connectors.sql.writes import Step
from faucet_tui.core.errors import RecordError
from faucet_tui.core.text import shorten
from faucet_tui.data.values import cell_text, json_text

Texts = list[str | None]

_ESCAPES = str.maketrans({"\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"})
_UNSTORABLE = re.compile(r"[\0\ud800-\udfff]")


class Load(NamedTuple):
    """A step on its way to a table."""

    step: Step
    origins: Mapping[str, Kind] | None = None
    """The type of each field, if its values are already as Postgres spells them."""


def copy_text(load: Load, kinds: Sequence[Kind], place: str) -> bytes:
    """`kinds` are those of the columns that take the step's fields."""
    step = load.step
    if isinstance(step.values, CopyRows):
        for at, kind in enumerate(kinds):
            parsed = _parses_text(load, at, kind, {str})
            if parsed or (not known_to_fit(load, at, kind) and check_for(kind)):
                _require_exact(step, at, step.values.texts(at), kind, place, parsed=parsed)
        return step.values.text
    columns = []
    for at, kind in enumerate(kinds):
        texts, types = _spelled(load, at, kind)
        if not known_to_fit(load, at, kind):
            _require_exact(step, at, texts, kind, place, parsed=_parses_text(load, at, kind, types))
        columns.append(_escaped(step, at, texts))
    return "\n".join([*map("\t".join, zip(*columns, strict=True)), ""]).encode()


def column_texts(load: Load, at: int, kind: Kind) -> Texts:
    values = load.step.values
    return values.texts(at) if isinstance(values, CopyRows) else _spelled(load, at, kind)[0]


def _spelled(load: Load, at: int, kind: Kind) -> tuple[Texts, set[type]]:
    """A field's values as texts, and the types that they had."""
    step = load.step
    values = step.column(at)
    types = set(map(type, values)) - {NoneType}
    if types <= {str} and (load.origins or kind.base not in JSONS):
        return values, types
    if load.origins:
        return [None if value is None else "ft"[value] for value in values], types
    spell = _speller(kind)
    if types == {int} and not kind.delimiter:
        spell = str
    texts: Texts = []
    try:
        for value in values:
            texts.append(None if value is None else spell(value))
    except (RecordError, ValueError) as error:
        raise step.refusal(len(texts), f"field {step.names[at]!r}: {error}") from None
    return texts, types


def known_to_fit(load: Load, at: int, kind: Kind) -> bool:
    origin = load.origins and load.origins[load.step.names[at]]
    if not origin:
        return False
    return origin.base == kind.base and kind.modifier in (origin.modifier, -1)


def _parses_text(load: Load, at: int, kind: Kind, types: set[type]) -> bool:
    """Whether a numeric column is given what may have been text, in values of `types`."""
    origin = load.origins and load.origins[load.step.names[at]]
    return kind.base in NUMBERS and bool(types & {str, list}) and not (origin and origin.base in NUMBERS)


def _speller(kind: Kind) -> Callable[[Any], str]:
    if kind.delimiter:
        return partial(_array_text, kind)
    if kind.base in JSONS:
        return json_text
    if kind.base == "bytea":
        return _bytes_text
    return _integer_text if kind.base in INTEGERS else cell_text


def _array_text(kind: Kind, value: Any) -> str:
    if not isinstance(value, list):
        return cell_text(value)
    spell = _speller(kind._replace(delimiter=""))
    return spell_array(value, kind.delimiter, spell, nested=kind.base not in JSONS)


def _bytes_text(value: Any) -> str:
    return "\\x" + value.hex() if isinstance(value, bytes) else cell_text(value)


def _integer_text(value: Any) -> str:
    """Postgres would refuse 5.0 for an integer column."""
    text = cell_text(value)
    if isinstance(value, float | Decimal) and text.rstrip("0").endswith("."):
        return text.partition(".")[0]
    return text


def _require_exact(step: Step, at: int, texts: Texts, kind: Kind, place: str, *, parsed: bool) -> None:
    def refusal(row: int, harm: str) -> RecordError:
        column = f"the {kind.declared} column {step.names[at]!r} of {place}"
        return step.refusal(row, f"{column} cannot keep {shorten(texts[row] or '', 60)!r}: it {harm}")

    if parsed and (row := decorated_row(texts, kind)) is not None:
        raise refusal(row, AS_A_NUMBER)
    if check := check_for(kind):
        for text in filter(None, dict.fromkeys(texts)):
            if harm := check(text):
                raise refusal(texts.index(text), harm)


def _escaped(step: Step, at: int, texts: Texts) -> list[str]:
    """One search of the whole column spares most columns the work on each value."""
    content = "".join(filter(None, texts))
    if ("\0" in content or not content.isascii()) and (found := _UNSTORABLE.search(content)):
        row = next(row for row, text in enumerate(texts) if text and found[0] in text)
        raise step.refusal(row, f"field {step.names[at]!r} holds {found[0]!r}, which Postgres cannot store")
    if any(sign in content for sign in "\\\n\r\t"):
        return ["\\N" if text is None else text.translate(_ESCAPES) for text in texts]
    return ["\\N" if text is None else text for text in texts]
