"""Reading a config and the files that it names."""

from contextlib import suppress
from pathlib import Path

from faucet_tui.core.errors import FaucetError
from faucet_tui.core.sizes import MIB

MAX_BYTES = MIB


class TooLargeError(FaucetError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is larger than the limit of {MAX_BYTES // MIB} MiB")


def read_regular(path: Path) -> str:
    """For a file that a config names, where reading a pipe would wait for ever."""
    with suppress(OSError):  # Reading says what is wrong.
        if path.exists() and not path.is_file():
            raise FaucetError(f"{path} is not a regular file")
    return read_text(path)


def read_text(path: Path) -> str:
    """The file's exact text, with its byte-order mark and line ends. Raises FaucetError."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise FaucetError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise TooLargeError(path)
    try:
        return content.decode()
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise FaucetError(f"{path} is not UTF-8 text (see line {line}); save it as UTF-8") from None
