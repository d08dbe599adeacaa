"""Themes: small YAML files, ours and the user's, and which one was chosen."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from textual.color import Color, ColorParseError
from textual.theme import Theme

from faucet_tui.core.errors import FaucetError, explain
from faucet_tui.core.files import write_atomically
from faucet_tui.core.folders import config_folder
from faucet_tui.core.loading import bundled
from faucet_tui.core.text import nearest

DEFAULT = "dark"
_LARGEST = 4096


def _colour(value: object) -> str:
    try:
        if isinstance(value, str) and (colour := Color.parse(value)).ansi is None:
            return colour.hex6
    except ColorParseError:
        pass
    raise ValueError('must be a colour in quotes, such as "#7fb0f5"')


Colour = Annotated[str, BeforeValidator(_colour)]


class ThemeFile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    dark: bool
    background: Colour
    surface: Colour
    border: Colour
    selection: Colour
    text: Colour
    muted: Colour
    faint: Colour
    accent: Colour
    info: Colour
    good: Colour
    warn: Colour
    bad: Colour

    def theme(self, name: str) -> Theme:
        roles = {
            "muted": "foreground-muted text-muted",
            "faint": "foreground-disabled text-disabled scrollbar-hover",
            "border": "border-blurred scrollbar",
            "selection": "block-cursor-background block-cursor-blurred-background input-selection-background",
            "text": "block-cursor-foreground input-selection-foreground",
            "background": "scrollbar-background",
            "accent": "text-primary text-accent",
            "good": "text-success",
            "warn": "text-warning",
            "bad": "text-error",
        }
        variables = {each: getattr(self, key) for key, names in roles.items() for each in names.split()}
        return Theme(
            name=name,
            dark=self.dark,
            background=self.background,
            surface=self.surface,
            panel=self.border,
            foreground=self.text,
            primary=self.accent,
            accent=self.accent,
            secondary=self.info,
            success=self.good,
            warning=self.warn,
            error=self.bad,
            variables={**variables, "block-cursor-text-style": "none"},
        )


@dataclass
class Themes:
    by_name: dict[str, Theme] = field(default_factory=dict)
    chosen: str = DEFAULT
    problems: list[str] = field(default_factory=list)


def load_themes() -> Themes:
    """Every usable theme. A user's file takes the place of ours of the same name."""
    themes = Themes()
    for folder in (bundled("themes"), config_folder() / "themes"):
        for path in sorted([*folder.glob("*.yaml"), *folder.glob("*.yml")]):
            try:
                themes.by_name[path.stem] = _read(path).theme(path.stem)
            except (FaucetError, OSError) as error:
                themes.problems.append(f"Theme {path} is not used: {explain(error)}")
    remembered = _remembered()
    if remembered in themes.by_name:
        themes.chosen = remembered
    return themes


def remember_theme(name: str) -> None:
    config_folder().mkdir(parents=True, exist_ok=True)
    write_atomically(_preferences(), json.dumps({"version": 1, "theme": name}).encode())


def _preferences() -> Path:
    return config_folder() / "console.json"


def _remembered() -> str:
    try:
        return str(json.loads(_preferences().read_bytes())["theme"])
    except (OSError, ValueError, LookupError, TypeError):
        return DEFAULT


def _read(path: Path) -> ThemeFile:
    if not re.fullmatch(r"[\w .-]+", path.stem):
        raise FaucetError("name it with letters, digits, spaces, dots and hyphens only")
    if not path.is_file() or path.stat().st_size > _LARGEST:
        raise FaucetError("a theme is a file of at most 4 KiB")
    try:
        content = YAML(typ="base", pure=True).load(path.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise FaucetError("it is not UTF-8 text") from None
    except MarkedYAMLError as error:
        raise FaucetError(f"line {error.problem_mark.line + 1}: {error.problem}") from None
    except (YAMLError, RecursionError, TypeError):
        content = None
    if not isinstance(content, dict):
        raise FaucetError('it must be YAML with one colour a line, such as accent: "#7fb0f5"')
    try:
        return ThemeFile.model_validate(content)
    except ValidationError as error:
        raise FaucetError(_mistakes(error)) from None


def _mistakes(error: ValidationError) -> str:
    said, missing = [], []
    for each in error.errors(include_input=False):
        key = str(each["loc"][0])
        if each["type"] == "missing":
            missing.append(key)
        elif each["type"] == "extra_forbidden":
            meant = nearest(key, ThemeFile.model_fields)
            said.append(f"unknown key {key}" + (f" (did you mean {meant}?)" if meant else ""))
        else:
            said.append(f"{key}: {each['msg'].removeprefix('Value error, ')}")
    return "; ".join([*said, "it lacks " + ", ".join(missing)] if missing else said)
