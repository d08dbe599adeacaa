"""Completion and help at the `‸` in a text."""

from pathlib import Path

from faucet_tui.config.assist.completion import complete
from faucet_tui.config.assist.help import help_at


def split(marked):
    return marked.replace("‸", ""), marked.index("‸")


def labels(marked, name="faucet.yaml"):
    return [item.label for item in complete(*split(marked), Path(name)).items]


def choose(marked, label, name="faucet.yaml"):
    """The text after that completion, with `‸` where the cursor lands."""
    text, offset = split(marked)
    found = complete(text, offset, Path(name))
    [item] = [item for item in found.items if item.label == label]
    at = len(item.insert) if item.cursor is None else item.cursor
    return f"{text[: found.start]}{item.insert[:at]}‸{item.insert[at:]}{text[found.end :]}"


def helped(marked):
    return help_at(*split(marked))


def connector(role, type_name, *lines):
    """A config that has only this source or sink, with these lines under its `config`."""
    body = "".join(f"      {line}\n" for line in lines)
    return f"pipeline:\n  {role}:\n    type: {type_name}\n    config:\n{body}"
