"""Runs a plan's windows and records each outcome."""
