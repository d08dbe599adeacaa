"""JSONPath, as RFC 9535 defines it."""

from typing import Annotated, Any

from pydantic import AfterValidator

from faucet_tui.core.errors import RecordError


class JsonPath:
    """Raises ValueError, in words for a config's author, if `text` is no path."""

    def __init__(self, text: str) -> None:
        import jsonpath_rfc9535

        self.text = text
        self._failures = (jsonpath_rfc9535.JSONPathError, RecursionError)
        try:
            self._query = jsonpath_rfc9535.compile(text)
        except (*self._failures, ValueError, OverflowError) as error:
            raise ValueError(f"{text!r} is not a JSONPath{_advice(text, error)}") from None

    def find(self, value: Any) -> list[Any]:
        """Every match, in order."""
        try:
            return [node.value for node in self._query.finditer(value)]
        except self._failures:
            raise RecordError(f"it is nested too deeply to search with {self.text}") from None


def _advice(text: str, error: Exception) -> str:
    if not text.startswith("$"):
        return f"; one starts with $, such as $.{text if text[:1].isidentifier() else 'id'}"
    return f" ({error.args[0]}); write it like $.customer.id, or $['first name'] for an odd name"


def _checked(text: str) -> str:
    return JsonPath(text).text


JsonPathText = Annotated[str, AfterValidator(_checked)]
"""A config value that is a valid JSONPath."""
