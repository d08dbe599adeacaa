from tests.support.s3 import bucket_fixture  # noqa: F401
