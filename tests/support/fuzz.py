from hypothesis import settings

from tests.support.soak import scale


def examples(short, long):
    """How many examples a property gets in `make test`, and in `make soak`."""
    return settings(max_examples=scale(short, long))


def outcome(failure, call, *arguments):
    """What `call` returns, or the `failure` that it raises. Any other exception fails the test."""
    try:
        return call(*arguments)
    except failure as error:
        return error
