"""Which objects a source reads."""

from collections.abc import Callable
from itertools import islice

from faucet_tui.connectors.s3.bucket import Bucket
from faucet_tui.connectors.s3.config import S3SourceConfig
from faucet_tui.core.errors import FaucetError


def objects_of(bucket: Bucket, config: S3SourceConfig) -> dict[str, int]:
    """Their sizes, in key order."""
    wanted = is_table_part if config.file_format == "parquet" else bool
    found = objects_under(bucket, config.prefix or "", wanted, may_be_absent=config.may_be_absent)
    return dict(islice(found.items(), config.max_objects))


def objects_under(
    bucket: Bucket, prefix: str, wanted: Callable[[str], bool], *, may_be_absent: bool
) -> dict[str, int]:
    found = {key: size for key, size in bucket.sizes(prefix).items() if wanted(key)}
    if not found and not may_be_absent:
        raise FaucetError(f"there is no object to read under {bucket.url(prefix)}; check `prefix`")
    return found


def is_table_part(key: str) -> bool:
    """False for what Spark and Hadoop leave beside a table's files, such as `_SUCCESS` and `.a.crc`."""
    name = key.rpartition("/")[2]
    return not name.startswith(("_", ".")) or name.lower().endswith(".parquet")
