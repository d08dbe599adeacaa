"""Prints a config's plain values as YAML or JSON, in which a long decimal is still a number."""

import json
from decimal import Decimal
from typing import Any

from ruamel.yaml import YAML


def yaml_printer(typ: str = "rt") -> YAML:
    yaml = YAML(typ=typ, pure=True)
    yaml.default_flow_style = False
    yaml.width = 1 << 20
    yaml.representer.add_representer(Decimal, _number)
    return yaml


def _number(representer: Any, number: Decimal) -> Any:
    kind = "int" if number.as_tuple().exponent == 0 else "float"
    return representer.represent_scalar(f"tag:yaml.org,2002:{kind}", str(number))


def as_json(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{as_json(key)}: {as_json(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(as_json, value))}]"
    return str(value) if isinstance(value, Decimal) else json.dumps(value, ensure_ascii=False)
