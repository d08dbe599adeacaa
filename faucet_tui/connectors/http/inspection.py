"""Checks of an HTTP endpoint, which send it no record."""

from contextlib import closing

from faucet_tui.connectors.http.client import Call, Client, parse_url
from faucet_tui.connectors.http.config import HttpSinkConfig
from faucet_tui.data.inspection import Examination, Outlook


def check_sink(config: HttpSinkConfig, exam: Examination, outlook: Outlook) -> None:
    client = Client(config, config.url)
    with closing(client.wire):
        with exam.checking("credentials", "auth"):
            client.credentials.headers()
        with exam.checking("endpoint", "url", advice="check the address, and that the server is up"):
            reply = client.send(Call("OPTIONS", parse_url(config.url)))
            # Many endpoints refuse OPTIONS and yet take records, so no status is a failure.
            if reply.status in (401, 403):
                exam.blame("auth")
                exam.warn(f"{reply.summary}; check `auth`")
            elif reply.response.is_success or reply.status in (405, 501):
                exam.ok(f"{config.describe()} answers; no record was sent")
            else:
                exam.warn(f"{reply.summary}; check that it takes a {config.method}")
    with exam.checking("fields"):
        for batch in outlook.first_rows():
            batch.json_lines()
