"""Defines the messages between a run and its clients, and how a client finds a run."""
