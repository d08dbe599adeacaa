"""The dlt pipeline that its two scripts share."""

import os

import dlt


def load(rows, destination, file_format, workers):
    os.environ["DATA_WRITER__DISABLE_COMPRESSION"] = "true"
    os.environ["NORMALIZE__WORKERS"] = workers
    # Workers, and the threads that load, share out whole files. ADBC fails on the empty last file that
    # a divisor of the row count would leave.
    os.environ["DATA_WRITER__FILE_MAX_ITEMS"] = "120000"
    pipeline = dlt.pipeline("bench", destination=destination, dataset_name="bench")
    pipeline.run(rows, loader_file_format=file_format)
