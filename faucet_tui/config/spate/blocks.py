"""What spate's components have in common."""

from collections.abc import Iterator, Mapping
from typing import Annotated, ClassVar

from pydantic import AfterValidator, Field

from faucet_tui.config import shapes, upstream
from faucet_tui.core.blocks import Block, Duration, Problem, Size


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be blank")
    return text


Name = Annotated[str, AfterValidator(_not_blank)]
Count = Annotated[int, Field(ge=1)]
Period = Annotated[Duration, Field(gt=0)]
Bytes = Annotated[Size, Field(gt=0)]


class OneOf(Block):
    """A component: its one key is its type, and holds that type's keys."""

    types: ClassVar[tuple[str, ...]]

    def problems(self) -> Iterator[Problem]:
        fields = shapes.fields(type(self))
        names = dict(zip(fields, type(self).model_fields, strict=True))
        written = [key for key in self.types if getattr(self, names[key]) is not None]
        if not written:
            yield Problem((), f"needs a type as its key: {' or '.join(self.types)}", code="missing-key")
        for key in written[1:]:
            yield Problem((key,), f"a component has one type, and this one is already {written[0]}")


def lacking(keys: tuple[str | int, ...], what: str, advice: str) -> Problem:
    return Problem(keys, upstream.lacking(what, advice), code="unsupported")


def refused(key: str, written: Mapping[str, str], reasons: Mapping[str, str]) -> Iterator[Problem]:
    """The entries of the map at `key` that may not be set. `reasons` is by names with spaces between."""
    for names, reason in reasons.items():
        for name in names.split():
            if name in written:
                yield Problem((key, name), f"{name} cannot be set here; {reason}")
