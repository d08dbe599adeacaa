from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from faucet_tui.connectors.files.config import FileSinkConfig, FileSourceConfig
from faucet_tui.core.blocks import PathText, Problem


def _character(value: object) -> str:
    if type(value) is int and 0 < value < 128:
        value = chr(value)
    if value == "\\t":
        value = "\t"
    if not isinstance(value, str) or len(value) != 1 or not value.isascii() or value in "\r\n\0":
        raise ValueError('must be one ASCII character, such as ";" or "\\t", or its number')
    return value


Character = Annotated[str, BeforeValidator(_character, json_schema_input_type=str | int)]


class CsvSourceConfig(FileSourceConfig):
    """Reads delimited text files. Every cell stays text."""

    type_name = "csv"
    implementation = "faucet_tui.connectors.csv.source:CsvSource"

    path: Annotated[PathText, Field(examples=["./orders.csv"])]
    """A file, or a glob such as `data/*.csv`. Each file is one partition."""

    has_headers: bool = True
    """Whether the first row names the columns. Otherwise they are `column_0`, `column_1` and so on."""

    delimiter: Annotated[Character | None, Field(examples=[";"])] = None
    """What separates cells. Unset: whichever of comma, semicolon, tab and `|` splits the header."""

    quote: Character = '"'
    """What encloses a cell that holds a delimiter or a line break."""

    flexible: bool = False
    """Accept rows with more or fewer cells than the header."""

    skip_rows: Annotated[int, Field(ge=0)] = 0
    """Lines to skip before the header, such as a title."""

    keep_empty_rows: bool = False
    """Read a row of only delimiters, `,,`, as a record of empty cells rather than as a blank line."""

    def problems(self) -> Iterator[Problem]:
        if (self.delimiter or ",") == self.quote:
            key = "delimiter" if self.delimiter else "quote"
            yield Problem((key,), "`delimiter` and `quote` must be different characters")


class CsvSinkConfig(FileSinkConfig):
    """Writes a delimited text file. Null is an empty cell, and a nested value is JSON."""

    type_name = "csv"
    implementation = "faucet_tui.connectors.csv.sink:CsvSink"

    path: Annotated[PathText, Field(examples=["./out/orders.csv"])]
    """The file to write. Its folder is created."""

    delimiter: Character = ","
    """What separates cells."""

    write_headers: bool = True
    """Start a new file with the column names."""

    on_unknown_field: Literal["error", "warn"] = "error"
    """What to do with a field that has no column: fail its batch, or leave it out and say so."""

    spreadsheet_safe: bool = False
    """Write a cell that a spreadsheet would run as a formula so that it is read as text."""
