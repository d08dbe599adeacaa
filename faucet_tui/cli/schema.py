"""`faucet-tui schema`."""

import json


def command() -> None:
    """Print a config's JSON Schema, for completion and checks in other editors."""
    from faucet_tui.config.assist.json_schema import json_schema

    print(json.dumps(json_schema(), indent=2))
