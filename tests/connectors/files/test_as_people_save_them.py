import unicodedata
from pathlib import Path

import pytest

from faucet_tui.core.errors import FaucetError
from faucet_tui.data.json_batch import JsonBatch
from faucet_tui.plugin.testing.driver import build, opened_source, polls, read_all, write_all

CLEAN = {"csv": "id,prénom\n1,Zoë\n", "jsonl": '{"id":"1","prénom":"Zoë"}\n'}
RECORD = {"id": "1", "prénom": "Zoë"}

ANY_FORMAT = {
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "no final newline": str.rstrip,
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n"),
}
ONLY_CSV = {
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "sep line": lambda text: "\ufeffsep=;\r\n" + text.replace(",", ";"),
    "spaces around names": lambda text: text.replace("id,prénom", " id , prénom "),
    "decomposed accent in a name": lambda text: text.replace("é", "e\u0301"),
    "empty rows below": lambda text: text + ",\n,\n",
    "empty rows between": lambda text: text.replace("\n", "\n,\n"),
    "trailing delimiter": lambda text: text.replace("\n", ",\n"),
    "trailing delimiter on the header alone": lambda text: text.replace("\n", ",\n", 1),
    "padded sheet": lambda text: (text + ",\n").replace("\n", ",,\r\n").replace(",", ";"),
}


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(kind, content, name="in.tsv", **keys):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_all(build("source", kind, **{"path": name, **keys}))


@pytest.mark.parametrize("rows", [1, 1000])
@pytest.mark.parametrize(
    ("kind", "form"),
    [*(("csv", form) for form in ANY_FORMAT | ONLY_CSV), *(("jsonl", form) for form in ANY_FORMAT)],
)
def test_each_form_reads_like_the_clean_file(kind, form, rows):
    text = CLEAN[kind] + CLEAN[kind].splitlines(keepends=True)[-1] * (rows - 1)
    assert read(kind, (ANY_FORMAT | ONLY_CSV)[form](text)) == [RECORD] * rows


@pytest.mark.parametrize(("kind", "text"), [("csv", ""), ("jsonl", ""), ("jsonl", "\ufeff"), ("csv", "a,b")])
def test_an_empty_file_or_a_header_alone_has_no_records(kind, text):
    assert read(kind, text) == []


def test_a_title_names_the_key_that_skips_it():
    with pytest.raises(FaucetError, match="skip_rows: 2"):
        read("csv", "Orders,\n,\n" + CLEAN["csv"])
    assert read("csv", "Orders,\n,\n" + CLEAN["csv"], skip_rows=2) == [RECORD]


@pytest.mark.parametrize("kind", CLEAN)
@pytest.mark.parametrize(("saved", "typed"), [("NFD", "NFC"), ("NFC", "NFD")])
@pytest.mark.parametrize("path", ["été 1.txt", "été*"])
def test_an_accent_in_a_path_finds_the_file_in_either_form(kind, saved, typed, path):
    name = unicodedata.normalize(saved, "été 1.txt")
    assert read(kind, CLEAN[kind], name, path=unicodedata.normalize(typed, path)) == [RECORD]


@pytest.mark.parametrize("kind", CLEAN)
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_names_the_key_that_reads_it(kind, encoding):
    assert read(kind, CLEAN[kind].encode(encoding), encoding=encoding) == [RECORD]
    try:
        with opened_source(kind, path="in.tsv") as (source, _):
            message = polls(source, "in.tsv")[-1].bad[0].reason
    except FaucetError as error:
        message = str(error)
    assert "set `encoding`" in message


def test_a_record_of_empty_cells_survives_our_own_files():
    records = [{"a": "", "b": ""}, {"a": "1", "b": ""}]
    write_all("csv", JsonBatch.from_records(records), path="out.csv", append=True)
    assert read_all(build("source", "csv", path="out.csv")) == records
