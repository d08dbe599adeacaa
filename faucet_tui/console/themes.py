"""Loads the built-in themes and the user's own, and remembers which one is chosen."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError
from textual.color import Color, ColorParseError
from textual.theme import Theme

from faucet_tui.console.preferences import read_entries, theme_files, themes_folder
from faucet_tui.core.errors import FaucetError, explain
from faucet_tui.core.files import write_atomically
from faucet_tui.core.folders import config_folder
from faucet_tui.core.resources import bundled
from faucet_tui.core.text import nearest

DEFAULT = "dark"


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
            "accent": "primary text-primary text-accent",
            "info": "secondary",
            "good": "success text-success",
            "warn": "warning text-warning",
            "bad": "error text-error",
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
    built_in: dict[str, Path]
    """Paths by name. A file is read only when its theme is used, to keep start-up fast."""
    custom: dict[str, Theme] = field(default_factory=dict)
    chosen: str = DEFAULT
    problems: dict[str, str] = field(default_factory=dict)
    """Why each invalid theme was skipped, by name."""

    @property
    def names(self) -> list[str]:
        return list(self.built_in | self.custom)

    def theme(self, name: str) -> Theme:
        """Returns the named theme. A user's file overrides a built-in theme of the same name."""
        return self.custom.get(name) or _read(self.built_in[name]).theme(name)


def load_themes() -> Themes:
    themes = Themes({path.stem: path for path in theme_files(bundled("themes"))})
    for path in theme_files(themes_folder()):
        try:
            themes.custom[path.stem] = _read(path).theme(path.stem)
        except (FaucetError, OSError) as error:
            themes.problems[path.stem] = f"Theme {path} is not used: {explain(error)}"
    remembered = _remembered_theme()
    if remembered in themes.names:
        themes.chosen = remembered
    return themes


def remember_theme(name: str) -> None:
    config_folder().mkdir(parents=True, exist_ok=True)
    write_atomically(_preferences_file(), json.dumps({"version": 1, "theme": name}).encode())


def _preferences_file() -> Path:
    return config_folder() / "console.json"


def _remembered_theme() -> str:
    try:
        return str(json.loads(_preferences_file().read_bytes())["theme"])
    except (OSError, ValueError, LookupError, TypeError):
        return DEFAULT


def _read(path: Path) -> ThemeFile:
    if not re.fullmatch(r"[\w .-]+", path.stem):
        raise FaucetError("name it with letters, digits, spaces, dots and hyphens only")
    content = read_entries(path)
    if not content:
        raise FaucetError('it must be YAML with one colour a line, such as accent: "#7fb0f5"')
    try:
        return ThemeFile.model_validate(content)
    except ValidationError as error:
        raise FaucetError(_describe_errors(error)) from None


def _describe_errors(error: ValidationError) -> str:
    problems, missing = [], []
    for each in error.errors(include_input=False):
        key = str(each["loc"][0])
        if each["type"] == "missing":
            missing.append(key)
        elif each["type"] == "extra_forbidden":
            suggestion = nearest(key, ThemeFile.model_fields)
            problems.append(f"unknown key {key}" + (f" (did you mean {suggestion}?)" if suggestion else ""))
        else:
            problems.append(f"{key}: {each['msg'].removeprefix('Value error, ')}")
    return "; ".join([*problems, "missing keys: " + ", ".join(missing)] if missing else problems)
