"""Detects which shape a config has, even while it is half typed."""

import re
from collections.abc import Iterator
from contextlib import closing

from ruamel.yaml import YAML, events
from ruamel.yaml.error import YAMLError

from faucet_tui.config.spate.interpolation import VARIABLE
from faucet_tui.config.syntax.parser import MAX_LEVELS

_SECTIONS = ("source", "sink", "sinks", "deserializer")
_FAUCET_KEYS = {
    *((name,) for name in ("extends", "profiles", "params", "matrix")),
    *(("pipeline", name) for name in ("source", "sink", "sources", "sinks")),
    *((name, "type") for name in ("source", "sink")),
}
_SPATE_KEYS = {
    *((name,) for name in _SECTIONS),
    *(("pipeline", name) for name in ("name", "threads", "io_threads", "pinning")),
}
_SECTION_LINE = re.compile(rf"^(?:{'|'.join(_SECTIONS)}):(?!\s*(?:type|config):)", re.MULTILINE)


def is_spate_config(text: str) -> bool:
    """Tells whether a text has spate's keys and none of faucet-stream's."""
    found = False
    try:
        for keys in _outer_keys(VARIABLE.sub("x", text.removeprefix("\ufeff"))):
            if keys in _FAUCET_KEYS:
                return False
            found |= keys in _SPATE_KEYS
    except (YAMLError, ValueError, OverflowError, AssertionError):
        found |= bool(_SECTION_LINE.search(text))
    return found


def _outer_keys(text: str) -> Iterator[tuple[str, ...]]:
    """Yields the keys of the top two levels, as far as the text parses."""
    # For each open collection, its children so far. In a mapping they are key, value, key, value.
    levels: list[list[str]] = []
    with closing(YAML(typ="safe").parse(text)) as stream:
        for event in stream:
            if isinstance(event, events.SequenceStartEvent) and not levels:
                return
            if isinstance(event, events.CollectionEndEvent):
                levels.pop()
            elif isinstance(event, events.NodeEvent) and levels:
                levels[-1].append(getattr(event, "value", ""))
                if len(levels) <= 2 and len(levels[-1]) % 2:
                    yield (*levels[0][-2:-1], levels[1][-1]) if len(levels) == 2 else (levels[0][-1],)
            if isinstance(event, events.CollectionStartEvent):
                levels.append([])
                if len(levels) > MAX_LEVELS:
                    return
