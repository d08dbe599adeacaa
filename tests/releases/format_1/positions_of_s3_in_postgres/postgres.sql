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
INSERT INTO public.faucet_state_owners VALUES (5927325979503207494, 'a4d1a1a0cb894468aaee29488ac4a6c4');
INSERT INTO public.faucet_state_owners VALUES (8538767735820956258, 'c31a1e8a1d2b4594ad0f9f91b53c77eb');
INSERT INTO public.faucet_state_owners VALUES (2063219727874171876, 'ed9c2a675fda4e19a17f73d898a5d86b');
INSERT INTO public.faucet_state_owners VALUES (5662019401918704877, 'de21c8b7c23141b2b711618ec68a6795');
INSERT INTO public.faucet_state_owners VALUES (5375550923293899286, 'f929f711407b41fd8124816dc2b75295');
INSERT INTO public.faucet_state_pipelines VALUES ('shop::s3', '{"source.type": "s3", "source.bucket": "<<s3_bucket>>", "source.prefix": "plain/", "source.region": "us-east-1", "source.endpoint_url": "http://<<s3>>", "sink.type": "sqlite", "sink.table_name": "s3", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO public.faucet_state_pipelines VALUES ('shop::s3_gzip', '{"source.type": "s3", "source.bucket": "<<s3_bucket>>", "source.prefix": "gzip/", "source.region": "us-east-1", "source.endpoint_url": "http://<<s3>>", "sink.type": "sqlite", "sink.table_name": "s3_gzip", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO public.faucet_state_pipelines VALUES ('shop::s3_array', '{"source.type": "s3", "source.bucket": "<<s3_bucket>>", "source.prefix": "array/", "source.file_format": "json_array", "source.region": "us-east-1", "source.endpoint_url": "http://<<s3>>", "sink.type": "sqlite", "sink.table_name": "s3_array", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO public.faucet_state_pipelines VALUES ('shop::s3_parquet', '{"source.type": "s3", "source.bucket": "<<s3_bucket>>", "source.prefix": "parquet/", "source.file_format": "parquet", "source.region": "us-east-1", "source.endpoint_url": "http://<<s3>>", "sink.type": "sqlite", "sink.table_name": "s3_parquet", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO public.faucet_state_pipelines VALUES ('shop::parquet_s3', '{"source.type": "parquet", "source.source.type": "s3", "source.source.bucket": "<<s3_bucket>>", "source.source.region": "us-east-1", "source.source.endpoint_url": "http://<<s3>>", "source.source.prefix": "parquet/", "sink.type": "sqlite", "sink.table_name": "parquet_s3", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO public.faucet_state_positions VALUES ('shop::s3', '"plain/a.jsonl"', '{"version": 1, "object": "216:aa51e7ad02916c6aeb9c0dbaa8b7ab94", "done": 4, "offset": 108, "left": 108}');
INSERT INTO public.faucet_state_positions VALUES ('shop::s3_gzip', '"gzip/a.jsonl.gz"', '{"version": 1, "object": "90:9dfc19f420fcbc8090100670b218df11", "done": 4, "offset": 108, "left": 45}');
INSERT INTO public.faucet_state_positions VALUES ('shop::s3_array', '"array/a.json"', '{"version": 1, "object": "256:94966652c98e19e5d2cb8412fb5ab54a", "done": 4, "offset": 0, "left": 128}');
INSERT INTO public.faucet_state_positions VALUES ('shop::s3_parquet', '"parquet/a.parquet"', '{"version": 1, "file": "359:17a3ac497504835e547835edaabf964b", "row": 4}');
INSERT INTO public.faucet_state_positions VALUES ('shop::parquet_s3', '"parquet/a.parquet"', '{"version": 1, "file": "359:17a3ac497504835e547835edaabf964b", "row": 4}');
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
