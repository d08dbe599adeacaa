from hypothesis import settings

from tests.support.soak import scale


def examples(short, long):
    """How many examples a property gets in `make test`, and in `make soak`."""
    return settings(max_examples=scale(short, long))
