"""Holds the config of a live run, which can gain a dead-letter queue."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from faucet_tui.config.dlq_edit import DLQ_PREFIX, with_dlq
from faucet_tui.config.loader import Config, load_config
from faucet_tui.config.models.pipeline import DeadLetterQueue
from faucet_tui.config.syntax.parser import read_text
from faucet_tui.control.run_settings import settings_of_rows
from faucet_tui.core.errors import FaucetError
from faucet_tui.core.files import explain_write_error, write_atomically


class LiveConfig:
    """Keeps the settings that a run records in step with the queues that it adds to its config file."""

    def __init__(self, loaded: Config) -> None:
        self._loaded = loaded
        self._rows = {row.id: dict(loaded.row(row.id).effective) for row in loaded.rows}
        self._lock = threading.Lock()
        self.settings = settings_of_rows(self._rows)
        """Changed in place."""

    @contextmanager
    def adding_dlq(self, row: str) -> Iterator[tuple[DeadLetterQueue, Callable[[], None]]]:
        """Gives a queue for a matrix row, and a function that saves it in the config file.

        If the file has gained a queue since the run started, that is the one.
        """
        path = self._loaded.path
        with self._lock:
            if not path.is_file():
                raise FaucetError(f"cannot add a dead-letter queue to {path}, which is no longer a file")
            on_disk = load_config(path, choices=self._loaded.choices).require().row(row)
            edited = with_dlq(on_disk)

            def save() -> None:
                if edited is on_disk:
                    return
                if read_text(path) != on_disk.text:
                    raise FaucetError(f"{path} has just changed; skip again")
                try:
                    # A rename would replace a file that its owner has made read-only.
                    path.open("r+b").close()
                    write_atomically(path, edited.text.encode())
                except OSError as error:
                    why = explain_write_error(error)
                    raise FaucetError(f"cannot add a dead-letter queue to {path}: {why}") from None

            assert edited.selected.dlq
            yield edited.selected.dlq, save
            self._rows[row] |= {key: it for key, it in edited.effective.items() if key.startswith(DLQ_PREFIX)}
            settings = settings_of_rows(self._rows)
            self.settings.update(settings)
            for key in self.settings.keys() - settings.keys():
                del self.settings[key]
