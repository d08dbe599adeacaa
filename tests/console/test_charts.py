from rich.style import Style

from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.charts import (
    AxisMark,
    Canvas,
    Plot,
    Series,
    axis_top,
    draw_legend,
    resample,
    sparkline,
)

PLAIN = Palette(*[Style()] * 10)


def drawn(*series, width=14, height=3, **options):
    canvas = Canvas(Plot("Rows/s", series, 1, 9, **options), width, height, PLAIN)
    return ["".join(segment.text for segment in line) for line in canvas.lines]


def test_a_gap_is_blank_and_zero_is_not():
    assert drawn(Series("", [8, 0, None, None, 8]))[:2] == ["  8┤⣿⣿      ⣿⣿", "  0┤⣿⣿⣀⣀    ⣿⣿"]
    assert sparkline([9, 0, None, 0.01, 1000], 4) == "▁ ▂▇"


def test_a_line_inside_an_area_shows_without_colour():
    assert drawn(Series("a", [8]), Series("b", [2], pattern="line"))[:2] == [
        "  8┤" + "⣿" * 10,
        "  0┤" + "⠒" * 10,
    ]


def test_the_limit_is_a_labelled_line_and_events_are_marked_on_the_axis():
    lines = drawn(Series("", [0]), limit=64, marks=[AxisMark(5, "✗", "bad"), AxisMark(99, "!", "bad")])
    assert lines == [" 64┤" + "┄" * 10, "  0┤" + "⣀" * 10, "   └─────✗────"]


def test_shrinking_keeps_peaks_and_gaps():
    assert resample([1, 9, None, None, None, 2], 3) == [9, None, 2]


def test_the_axis_ends_on_a_round_number():
    assert [axis_top(each) for each in (0, 7, 100, 101, 2600)] == [1, 8, 100, 120, 3000]


def test_the_legend_reads_the_values_at_the_cursor():
    plot = Plot("Lag", [Series("", [10, 20, 30, 40])], 0, 4, cursor=1.5)
    assert draw_legend(plot, PLAIN, 40)[0].plain == "Lag 20"


def test_a_chart_is_drawn_at_any_size():
    for width in range(1, 12):
        for height in range(1, 9):
            assert len(drawn(Series("", [1, None, 5e9]), width=width, height=height, cursor=9)) == height
