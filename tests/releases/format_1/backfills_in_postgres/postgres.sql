CREATE TABLE public.faucet_state_backfills (
    id text NOT NULL,
    pipeline text NOT NULL,
    destination text NOT NULL,
    range_start text NOT NULL,
    range_end text NOT NULL,
    window_size text,
    timezone text NOT NULL,
    concurrency bigint NOT NULL,
    planned integer NOT NULL,
    descriptor text NOT NULL,
    fingerprint text NOT NULL,
    launched_at double precision NOT NULL,
    request_json text NOT NULL,
    gaps_json text NOT NULL,
    displaced integer DEFAULT 0 NOT NULL
);
CREATE TABLE public.faucet_state_format (
    version integer NOT NULL
);
CREATE TABLE public.faucet_state_owners (
    lock_id bigint NOT NULL,
    owner text
);
CREATE TABLE public.faucet_state_pipelines (
    pipeline text NOT NULL,
    fingerprint text NOT NULL
);
CREATE TABLE public.faucet_state_positions (
    pipeline text NOT NULL,
    partition_id text NOT NULL,
    position_json text NOT NULL
);
CREATE TABLE public.faucet_state_replays (
    pipeline text NOT NULL,
    letter text NOT NULL,
    at_ms bigint NOT NULL,
    error text
);
CREATE TABLE public.faucet_state_units (
    backfill text NOT NULL,
    unit text NOT NULL,
    start_unix double precision NOT NULL,
    end_unix double precision NOT NULL,
    state text NOT NULL,
    attempts integer NOT NULL,
    rows_written bigint,
    seconds double precision,
    error text,
    successor_backfill text,
    successor_unit text
);
INSERT INTO public.faucet_state_backfills VALUES ('0fa8f3fc545f8449', 'shop::row-0', 'sqlite out.db orders', '2026-03-01T00:00:00+01:00', '2026-03-05T00:00:00+01:00', '1d', 'Europe/Paris', 1, 4, 'time|2026-03-01T00:00:00+01:00|2026-03-05T00:00:00+01:00|1d|row-0', '{"source.type": "rest", "source.base_url": "http://<<api>>", "source.query_params": "{\"day\": \"${backfill.start_date}\"}", "sink.type": "sqlite", "sink.table_name": "orders", "sink.database_url": "./out.db"}', 1798707854.114009, '{"start": "2026-03-01", "end": "2026-03-05", "fill_gaps": false, "allow_changed": false}', '[]', 0);
INSERT INTO public.faucet_state_format VALUES (1);
INSERT INTO public.faucet_state_owners VALUES (6265697554116976169, 'aeaaa5f2e7b143498d4fac1bcd73cdee');
INSERT INTO public.faucet_state_units VALUES ('0fa8f3fc545f8449', '20260228T230000Z', 1772319600, 1772406000, 'done', 1, 1, 0.1935222300003261, NULL, NULL, NULL);
INSERT INTO public.faucet_state_units VALUES ('0fa8f3fc545f8449', '20260301T230000Z', 1772406000, 1772492400, 'failed', 1, 0, 0.01830536099987512, 'partition api stalled at its start: GET <<api>> answered 400 Bad Request: {}; check the address, the method and the parameters', NULL, NULL);
INSERT INTO public.faucet_state_units VALUES ('0fa8f3fc545f8449', '20260302T230000Z', 1772492400, 1772578800, 'running', 1, NULL, NULL, NULL, NULL, NULL);
ALTER TABLE ONLY public.faucet_state_backfills
    ADD CONSTRAINT faucet_state_backfills_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.faucet_state_owners
    ADD CONSTRAINT faucet_state_owners_pkey PRIMARY KEY (lock_id);
ALTER TABLE ONLY public.faucet_state_pipelines
    ADD CONSTRAINT faucet_state_pipelines_pkey PRIMARY KEY (pipeline);
ALTER TABLE ONLY public.faucet_state_positions
    ADD CONSTRAINT faucet_state_positions_pkey PRIMARY KEY (pipeline, partition_id);
ALTER TABLE ONLY public.faucet_state_replays
    ADD CONSTRAINT faucet_state_replays_pkey PRIMARY KEY (pipeline, letter);
ALTER TABLE ONLY public.faucet_state_units
    ADD CONSTRAINT faucet_state_units_pkey PRIMARY KEY (backfill, unit);
