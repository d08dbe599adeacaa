"""Hosts a run in its process: signals, log, metrics and control socket."""
