"""Lists the settings that a run records, to be compared with its config later."""

from faucet_tui.config.loader import Config

OF_ROW = " of row "


def recorded_settings(loaded: Config) -> dict[str, str]:
    """Gives the first matrix row's settings and the others' differences, which keeps snapshots small."""
    first, *others = (loaded.row(row.id) for row in loaded.rows)
    found = dict(first.effective)
    if others:
        found["matrix"] = ", ".join(row.id for row in loaded.rows)
    for other in others:
        for key in {**first.effective, **other.effective}:
            if first.effective.get(key) != other.effective.get(key):
                found[f"{key}{OF_ROW}{other.row_id}"] = other.effective.get(key, "unset")
    return found
