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
INSERT INTO public.faucet_state_format VALUES (1);
INSERT INTO public.faucet_state_owners VALUES (4349105054212242297, 'c974e70817744505baa94caea3590693');
INSERT INTO public.faucet_state_owners VALUES (8365078839603521632, 'f3b4e72f6ec6425ba59ae2e03e6d8220');
INSERT INTO public.faucet_state_owners VALUES (6453511667825065036, '3af485ecd76a4ae9bb66a3ebf0845702');
INSERT INTO public.faucet_state_owners VALUES (6969728517473478708, 'cbc61c3487d14c999bd6f05a70b25d4d');
INSERT INTO public.faucet_state_owners VALUES (8000311320048268649, '497ff5a802474b939855eb6dde5ca69e');
INSERT INTO public.faucet_state_pipelines VALUES ('shop::typed', '{"source.type": "parquet", "source.source.type": "local_path", "source.source.path": "in/a.parquet", "sink.type": "sqlite", "sink.table_name": "typed", "sink.database_url": "./out.db"}');
INSERT INTO public.faucet_state_pipelines VALUES ('shop::lines', '{"source.type": "jsonl", "source.path": "in/a.jsonl", "sink.type": "sqlite", "sink.table_name": "lines", "sink.database_url": "./out.db", "transforms[0].type": "cast", "transforms[0].fields": "{\"id\": \"int\"}"}');
INSERT INTO public.faucet_state_pipelines VALUES ('shop::cells', '{"source.type": "csv", "source.path": "in/a.csv", "sink.type": "sqlite", "sink.table_name": "cells", "sink.database_url": "./out.db"}');
INSERT INTO public.faucet_state_replays VALUES ('shop::typed', '2d3dba2aa9c4a234', 1798708326141, NULL);
INSERT INTO public.faucet_state_replays VALUES ('shop::cells', '77921d2977fa01e3', 1798708329493, 'it still cannot be decoded: 3 cells, but line 1 has 2; mend the row, or set `flexible: true` (or `skip_rows`, if that line is a title)');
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
