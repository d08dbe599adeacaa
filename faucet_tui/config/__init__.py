"""Turns a config's text into typed pipelines, or into diagnostics that point at each mistake."""
