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
INSERT INTO public.faucet_state_owners VALUES (7364972358487312141, 'adbf3227f3714e5191b47a1820916b4e');
INSERT INTO public.faucet_state_pipelines VALUES ('shop::row-0', '{"source.type": "jsonl", "source.path": "in/app.jsonl", "sink.type": "jsonl", "sink.path": "o.jsonl", "transforms[0].type": "drop", "transforms[0].fields": "[\"name\"]", "transforms[1].type": "cast", "transforms[1].fields": "{\"id\": \"int\"}"}');
INSERT INTO public.faucet_state_positions VALUES ('shop::row-0', '"in/app.jsonl"', '{"version": 1, "inode": <<inode:in/app.jsonl>>, "size": 116, "modified": 1780000000123456000, "read": 108, "checksum": 2333732361, "offset": 108, "line": 4, "mid_line": false}');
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
