import os
from pathlib import Path

import pytest

from faucet_tui.config.display import quote
from faucet_tui.config.loader import load_config
from tests.support.composing import compose, pipeline_of, problem_of
from tests.support.configs import CSV_TO_JSONL

CHILD = "extends: base.yaml\n"
INCLUDING = CSV_TO_JSONL.replace("\n      path: in.csv", " !include part.yaml")
PROFILES = """\
profiles:
  prod:
    pipeline: {sink: {config: {path: prod.jsonl}}}
  dev:
"""


def test_later_bases_beat_earlier_ones_and_the_file_beats_all():
    pipeline = pipeline_of(
        {
            "envs/a.yaml": "extends: [../base.yaml, ../over.json]\nname: mine\n",
            "base.yaml": CSV_TO_JSONL,
            "over.json": '{"name": "over", "pipeline": {"sink": {"config": {"path": "over.jsonl"}}}}',
        }
    )
    assert (pipeline.name, pipeline.source.path, pipeline.sink.path) == ("mine", "in.csv", "over.jsonl")


def test_a_list_or_a_null_replaces_what_the_base_has():
    base = """\
name: base
pipeline:
  source: {type: csv, config: {path: in.csv}}
  sink: {type: sqlite, config: {database_url: "sqlite:a.db", table_name: t, write_mode: upsert, key: [a, b]}}
"""
    child = CHILD + "name: null\npipeline: {sink: {config: {key: [c]}}}\n"
    pipeline = pipeline_of({"child.yaml": child, "base.yaml": base})
    assert (pipeline.name, list(pipeline.sink.key)) == ("child", ["c"])


def test_includes_nest_and_start_from_the_file_that_names_them():
    pipeline = pipeline_of(
        {
            "a.yaml": INCLUDING.replace("part.yaml", "parts/source.yaml"),
            "parts/source.yaml": "<<: !include common.yaml\npath: !include name.yaml\n",
            "parts/common.yaml": "batch_size: 7\n",
            "parts/name.yaml": "orders.csv\n",
        }
    )
    assert (pipeline.source.path, pipeline.source.batch_size) == ("orders.csv", 7)


def test_two_bases_may_share_a_third():
    files = {
        "a.yaml": "extends: [b.yaml, c.yaml]",
        "b.yaml": CHILD,
        "c.yaml": CHILD,
        "base.yaml": CSV_TO_JSONL,
    }
    assert pipeline_of(files).name == "orders"


@pytest.mark.parametrize(
    ("wrong", "code", "line", "text"),
    [
        ("pth: in.csv", "unknown-key", 7, "pth"),
        ("path: ${env:FT_UNSET}", "unresolved", 7, "${env:FT_UNSET}"),
        ("path: in.csv\n      batch_size: many", "invalid-value", 8, "many"),
        ("path: 'in.csv", "syntax", 7, "'in.csv"),
        ("path in.csv", "syntax", 7, "path in.csv"),
        ("path: in.csv\n     batch_size: 5", "syntax", 8, "batch_size: 5"),
    ],
)
def test_a_diagnostic_points_into_the_file_where_it_was_written(wrong, code, line, text):
    child = CHILD + "pipeline:\n  sink:\n    config: {pretty: true}\n"
    files = {"a.yaml": child, "base.yaml": CSV_TO_JSONL.replace("path: in.csv", wrong)}
    found, underlined = problem_of(files)
    assert (found.file, found.code, found.line, underlined) == ("base.yaml", code, line, text)
    assert text in quote(compose(files), found)


def test_a_mistake_in_an_included_file_has_its_whole_path():
    found, underlined = problem_of({"a.yaml": INCLUDING, "part.yaml": "path: a.csv\npath: b.csv\n"})
    assert (found.file, found.line, found.path) == ("part.yaml", 2, "pipeline.source.config.path")
    assert underlined == "path"


def test_a_bad_value_that_is_overridden_is_no_error():
    base = CSV_TO_JSONL.replace("in.csv", "${env:FT_UNSET}")
    child = CHILD + "pipeline: {source: {config: {path: mine.csv}}}"
    assert pipeline_of({"a.yaml": child, "base.yaml": base}).source.path == "mine.csv"


@pytest.mark.parametrize(
    ("files", "cycle"),
    [
        ({"a.yaml": "extends: a.yaml"}, "a.yaml -> a.yaml"),
        ({"a.yaml": "extends: b.yaml", "b.yaml": "extends: ./a.yaml"}, "a.yaml -> b.yaml -> a.yaml"),
        (
            {
                "a.yaml": "extends: d/b.yaml",
                "d/b.yaml": "vars: !include ../c.yaml",
                "c.yaml": "!include d/b.yaml",
            },
            "d/b.yaml -> c.yaml -> d/b.yaml",
        ),
    ],
)
def test_a_cycle_is_named_in_full(files, cycle):
    found, _ = problem_of(files)
    assert (found.code, found.message.rpartition(": ")[2]) == ("cycle", cycle)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda path: None, "No such file"),
        (Path.mkdir, "not a regular file"),
        (os.mkfifo, "not a regular file"),
        (lambda path: path.symlink_to(path), "cannot read"),
        (lambda path: path.write_bytes("path: café".encode("latin-1")), "not UTF-8"),
        (lambda path: path.write_bytes("path: a".encode("utf-16")), "not UTF-8"),
    ],
)
@pytest.mark.parametrize(("root", "line"), [(INCLUDING, 6), ("name: a\nextends: part.yaml\n", 2)])
def test_a_file_that_cannot_be_read_is_one_error_where_it_is_named(root, line, make, words):
    make(Path("part.yaml"))
    found, underlined = problem_of({"a.yaml": root})
    assert (found.file, found.line, found.code) == ("a.yaml", line, "unreadable")
    assert underlined.endswith("part.yaml")
    assert words in found.message


@pytest.mark.parametrize(
    "text",
    [
        "extends: {a: b}",
        "extends: [[a]]",
        "extends: ''",
        "extends: list.yaml",
        "vars: !include",
        "profiles: [a]",
    ],
)
def test_an_invalid_extends_or_include_is_one_error(text):
    found, _ = problem_of({"a.yaml": f"{CSV_TO_JSONL}{text}\n", "list.yaml": "[1]"})
    assert (found.code, found.file, found.line) == ("invalid-value", "a.yaml", 12)


def chain(length, link, last):
    return {f"{n}.yaml": link.replace("NEXT", f"{n + 1}.yaml") for n in range(length)} | {
        f"{length}.yaml": last
    }


def test_files_nest_32_deep():
    assert pipeline_of(chain(32, "extends: NEXT", CSV_TO_JSONL)).name == "orders"


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (chain(33, "extends: NEXT", CSV_TO_JSONL), "32 levels"),
        (chain(30, "a: {b: {c: !include NEXT }}", "1"), "64 levels"),
        (chain(30, "[!include NEXT , !include NEXT ]", "1"), "100,000 keys"),
        (chain(30, "extends: [NEXT, NEXT]", "name: a"), "100,000 keys"),
        (chain(3, "extends: NEXT\n#" + "x" * 400_000, CSV_TO_JSONL), "1 MiB"),
    ],
    ids=["depth", "levels", "included nodes", "extended nodes", "bytes"],
)
def test_the_limits_hold_over_all_files(files, words):
    found, _ = problem_of(files)
    assert found.code == "limit"
    assert words in found.message


def test_the_texts_of_an_earlier_load_replace_the_disk():
    first = compose({"a.yaml": CHILD, "base.yaml": INCLUDING, "part.yaml": "path: then.csv"})
    Path("a.yaml").unlink()
    Path("base.yaml").unlink()
    Path("part.yaml").write_text("path: now.csv")
    assert load_config(first.path, files=first.files).require().sample_pipeline().source.path == "then.csv"


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        str.rstrip,
        lambda text: "\n\n" + text.replace("\n", "\n \n"),
    ],
    ids=["byte-order mark", "CRLF", "no final newline", "blank lines"],
)
def test_files_as_people_save_them_give_the_clean_result(saved):
    files = {
        "été 1.yaml": "extends: [vide.yaml, réglages/ma base.yaml]\n",
        "vide.yaml": "",
        "réglages/ma base.yaml": INCLUDING,
        "réglages/part.yaml": "path: ${env:FT_FIRST}/${env:FT_ÉTÉ}\n",
        ".env": 'export FT_FIRST=données\n# a comment\nFT_ÉTÉ = "août 1.csv"\n',
    }
    pipeline = pipeline_of({name: saved(text) for name, text in files.items()})
    assert pipeline.source.path == "données/août 1.csv"


@pytest.mark.parametrize(
    ("profile", "path"), [(None, "out.jsonl"), ("dev", "out.jsonl"), ("prod", "prod.jsonl")]
)
def test_a_base_s_profile_goes_over_everything(profile, path):
    child = CHILD + "pipeline: {sink: {config: {path: out.jsonl}}}"
    assert (
        pipeline_of({"a.yaml": child, "base.yaml": CSV_TO_JSONL + PROFILES}, profile=profile).sink.path
        == path
    )


def test_an_unknown_profile_lists_the_known_ones():
    found, underlined = problem_of({"a.yaml": CSV_TO_JSONL + PROFILES}, profile="test")
    assert underlined == "profiles"
    assert found.message.endswith("the profiles are prod, dev")


@pytest.mark.parametrize(("profile", "severity"), [("dev", "warning"), ("prod", "error")])
def test_an_unknown_key_in_a_profile_stops_only_that_profile(profile, severity):
    found, underlined = problem_of(
        {"a.yaml": CSV_TO_JSONL + PROFILES.replace("sink", "snk")}, profile=profile
    )
    assert (found.severity, found.code, underlined) == (severity, "unknown-key", "snk")
