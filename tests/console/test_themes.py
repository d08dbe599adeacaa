import itertools
import math
import shutil

import pytest
from textual.color import Color, rgb_to_lab

from faucet_tui.console.palette import Palette
from faucet_tui.console.preferences import read_entries, theme_files, themes_folder
from faucet_tui.console.themes import load_themes, remember_theme
from faucet_tui.core.folders import config_folder
from faucet_tui.core.resources import bundled
from tests.support.console import console, write_config

BUILT_IN = [path.stem for path in theme_files(bundled("themes"))]
DARK = (bundled("themes") / "dark.yaml").read_text()
STATES = ("good", "warn", "bad", "info")
# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
VISION = {
    "protanopia": ((0.152, 1.053, -0.205), (0.115, 0.786, 0.099), (-0.004, -0.048, 1.052)),
    "deuteranopia": ((0.367, 0.861, -0.228), (0.280, 0.673, 0.047), (-0.012, 0.043, 0.969)),
    "tritanopia": ((1.256, -0.077, -0.179), (-0.078, 0.931, 0.148), (0.005, 0.691, 0.304)),
}


def write_theme(name, text):
    themes_folder().mkdir(parents=True, exist_ok=True)
    (themes_folder() / name).write_bytes(text if isinstance(text, bytes) else text.encode())


def colours_of(name):
    return read_entries(bundled("themes") / f"{name}.yaml")


def weighed(weights, colour):
    channels = Color.parse(colour).normalized
    linear = (each / 12.92 if each <= 0.04045 else ((each + 0.055) / 1.055) ** 2.4 for each in channels)
    return sum(weight * each for weight, each in zip(weights, linear, strict=True))


def contrast(*pair):
    darker, lighter = sorted(weighed((0.2126, 0.7152, 0.0722), colour) for colour in pair)
    return (lighter + 0.05) / (darker + 0.05)


def seen_with(vision, colour):
    channels = (min(1, max(0, weighed(row, colour))) ** (1 / 2.2) for row in VISION[vision])
    return rgb_to_lab(Color(*(round(255 * each) for each in channels)))


def confusable(name):
    colours = colours_of(name)
    return {
        (vision, *pair): round(distance)
        for vision in VISION
        for pair in itertools.combinations(STATES, 2)
        if (distance := math.dist(*(seen_with(vision, colours[state]) for state in pair))) < 20
    }


@pytest.mark.parametrize("name", BUILT_IN)
def test_text_and_states_meet_wcag_contrast_on_every_background(name):
    assert load_themes().theme(name).name == name
    colours, least = colours_of(name), 7 if name == "high-contrast" else 4.5
    ratios = {
        (ink, ground): contrast(colours[ink], colours[ground])
        for ink in ("text", "muted", "accent", *STATES)
        for ground in ("background", "surface", "selection")
    }
    assert {pair: ratio for pair, ratio in ratios.items() if ratio < least} == {}
    assert contrast(colours["faint"], colours["background"]) >= 3


def test_the_colour_blind_themes_keep_states_apart_where_red_and_green_do_not():
    assert confusable("colour-blind") == confusable("colour-blind-light") == {}
    assert ("deuteranopia", "good", "bad") in confusable("dark")


@pytest.mark.thorough
async def test_a_theme_reloads_on_save_and_a_bad_save_keeps_the_last_good_look():
    async with console(write_config(), size=(140, 24)) as user:

        def ink():
            return next(each for each in user.editor.render_line(1) if each.text == "name").style.color.name

        assert not config_folder().exists()
        write_theme("dark.yaml", DARK.replace("#7fb0f5", "#123456"))
        await user.until(lambda: ink() == "#123456")
        await user.until(lambda: next(iter(user.app.header.render_line(0))).style.color.name == "#123456")
        write_theme("dark.yaml", DARK.replace("accent:", "acent:"))
        await user.sees("acent")
        assert ink() == "#123456"
        write_theme(".draft", DARK.replace("#7fb0f5", "#654321"))
        (themes_folder() / ".draft").rename(themes_folder() / "dark.yaml")
        await user.until(lambda: ink() == "#654321")
        shutil.rmtree(config_folder())
        await user.until(lambda: ink() == "#7fb0f5")


@pytest.mark.thorough
async def test_a_users_own_theme_can_be_chosen_and_is_remembered():
    write_theme("mine é.yaml", "\ufeff" + DARK.replace("#7fb0f5", "#123456").replace("\n", "\r\n"))
    remember_theme(BUILT_IN[-1])
    async with console(write_config()) as user:
        await user.press("f9")
        await user.until(lambda: Palette.of(user.app).accent.color.triplet.hex == "#123456")
        await user.until(lambda: load_themes().chosen == "mine é")
        keys = [each for each in user.editor.render_line(1) if each.text == "name"]
        assert keys[0].style.color.triplet.hex == "#123456"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (DARK.replace('"#7fb0f5"', "#7fb0f5"), "accent: must be a colour in quotes"),
        (DARK.replace("accent:", "acent:"), "did you mean accent?"),
        ("dark: true\n", "missing keys: background"),
        ("a: [\n", "line 2"),
        ("", "one colour a line"),
        ("[" * 600, "bad.yaml"),
        (b"\xff", "not UTF-8"),
        ("#" * 5000, "4 KiB"),
    ],
    ids=range(8),
)
def test_a_bad_theme_is_named_and_left_out(text, words):
    write_theme("bad.yaml", text)
    themes = load_themes()
    assert themes.names == BUILT_IN
    assert words in themes.problems["bad"]


@pytest.mark.thorough
async def test_the_console_opens_with_a_bad_theme_and_damaged_preferences():
    write_theme("bad.yaml", "[red]: 1")
    (config_folder() / "console.json").write_text("[")
    async with console(write_config()) as user:
        await user.sees("bad.yaml")
        assert user.app.theme == "dark"


async def test_without_colour_errors_are_as_bright_as_plain_text_and_bold(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    async with console(write_config()) as user:
        palette = Palette.of(user.app)
        assert (palette.bad.color, palette.bad.bold) == (palette.text.color, True)
