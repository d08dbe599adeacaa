"""Runs a plan's units and records each outcome."""
