"""Widgets and drawing functions that several tabs share."""
