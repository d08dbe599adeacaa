"""`faucet-tui init`."""

import shlex
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

import typer

from faucet_tui.core.errors import FaucetError
from faucet_tui.core.text import printable


def command(
    config: Annotated[
        Path | None,
        typer.Argument(metavar="CONFIG", help="The file to write. Default: faucet.yaml.", show_default=False),
    ] = None,
    source: Annotated[str | None, typer.Option(metavar="TYPE", help="What to read, such as csv.")] = None,
    sink: Annotated[str | None, typer.Option(metavar="TYPE", help="What to write, such as sqlite.")] = None,
) -> None:
    """Write a commented config to start from. It asks for the types that are not given."""
    from faucet_tui.config.assist.starter import starter

    path = config or _default_path()
    if path.exists() or path.is_symlink():
        raise FaucetError(f"{path} already exists; name another file, or edit it with: {_next('open', path)}")
    if path.suffix.lower() == ".json":
        raise FaucetError(f"a starter has comments, which JSON cannot hold; name it {path.stem}.yaml")
    source, sink = _chosen("source", source), _chosen("sink", sink)
    text = starter(source, sink, path.stem, Path())
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("x", encoding="utf-8") as file:
        file.write(text)
    print(printable(f"Wrote {path}: {source} → {sink}"))
    print(printable(f"Edit and run it with: {_next('open', path)}"))


def _default_path() -> Path:
    """Gives the config that other commands would find, as a new faucet.yaml would hide it."""
    from faucet_tui.config.loader import discover

    with suppress(FaucetError):
        return discover(None)
    return Path("faucet.yaml")


def _next(name: str, path: Path) -> str:
    return f"faucet-tui {name} {shlex.quote(str(path))}"


def _chosen(role: Literal["source", "sink"], given: str | None) -> str:
    from faucet_tui.config.assist.starter import check_type, choices

    types = dict(choices(role))
    if given is None and not sys.stdin.isatty():
        raise typer.BadParameter(f"name one of {', '.join(types)}", param_hint=f"--{role}")
    if given is None:
        width = max(map(len, types))
        typer.echo("\n".join(f"  {name:{width}}  {line}" for name, line in types.items()), err=True)
    while True:
        name = typer.prompt(role.title(), err=True).strip() if given is None else given
        try:
            check_type(role, name)
        except FaucetError as error:
            if given is not None:
                raise typer.BadParameter(str(error), param_hint=f"--{role}") from None
            typer.echo(printable(str(error)), err=True)
        else:
            return name
