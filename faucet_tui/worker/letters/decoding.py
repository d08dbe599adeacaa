"""A second try at decoding the text of a record, as its source would today."""

from pathlib import Path

from faucet_tui.connectors.csv.config import CsvSourceConfig
from faucet_tui.connectors.csv.decoder import CsvDecoder
from faucet_tui.connectors.files.config import codec
from faucet_tui.connectors.files.content import ConvertedContent
from faucet_tui.connectors.files.decoder import RECORD_LIMIT
from faucet_tui.connectors.kafka.config import KafkaSourceConfig
from faucet_tui.core.errors import FaucetError, RecordError, explain
from faucet_tui.data.batch import Batch
from faucet_tui.data.configs import SourceConfig
from faucet_tui.data.escaping import unescaped
from faucet_tui.data.json_batch import JsonBatch

_BY_HAND = "write the payload as a JSON object, and set payload_form to read"


class Decoding:
    def __init__(self, source: SourceConfig) -> None:
        self._source = source
        self._headers: dict[str, CsvDecoder] = {}
        self._unpacker = None
        if isinstance(source, KafkaSourceConfig):
            from faucet_tui.connectors.kafka.envelope import Unpacker

            self._unpacker = Unpacker(source)

    def batch(self, text: str, partition: str) -> Batch:
        """Raises RecordError if it still cannot be decoded."""
        if self._unpacker:
            return self._unpacker.unpack_text(text)
        batch: Batch | None
        if isinstance(self._source, CsvSourceConfig):
            raw = unescaped(text, self._source.encoding) + b"\n"
            piece = self._decoder(self._source, partition).cut(raw, 1, final=True)
            batch, faults = (piece.batch, [bad.reason for bad in piece.bad]) if piece else (None, [])
        else:
            batch, lines = JsonBatch.from_block(unescaped(text))
            faults = [bad.reason for bad in lines]
        if faults or batch is None or not batch.rows:
            raise RecordError(f"it still cannot be decoded: {faults[0] if faults else 'it is blank'}")
        return batch

    def close(self) -> None:
        if self._unpacker:
            self._unpacker.close()

    def _decoder(self, source: CsvSourceConfig, path: str) -> CsvDecoder:
        """A row means nothing without the header of its file."""
        if path not in self._headers:
            decoder = CsvDecoder(path, source.model_copy(update={"batch_size": None}))
            encoding = source.encoding.removesuffix("-sig")
            content = ConvertedContent(path, codec(path, source.compression), encoding)
            try:
                with Path(path).open("rb") as file:
                    head = content.window(file.fileno(), 0, RECORD_LIMIT, growing=True)
                if decoder.begin(head.text, final=head.at_end) is None:
                    raise FaucetError(f"{path} is empty")
            except (OSError, FaucetError) as error:
                raise RecordError(
                    f"its file's header cannot be read ({explain(error)}); {_BY_HAND}"
                ) from None
            self._headers[path] = decoder
        return self._headers[path]
