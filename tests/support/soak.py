import os


def scale(short, long):
    """`make test` runs the short version of a trial, and `make soak` the long one."""
    return long if os.environ.get("SOAK") else short
