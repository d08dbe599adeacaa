from tests.support.api import api, other_api  # noqa: F401
