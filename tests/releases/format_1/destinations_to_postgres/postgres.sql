CREATE TABLE public.from_duckdb_to_postgres (
    id bigint,
    amount numeric,
    price numeric,
    ratio double precision,
    zoned timestamp with time zone,
    naive timestamp without time zone,
    day date,
    clock time without time zone,
    token text,
    paid boolean,
    photo bytea,
    extra jsonb,
    name text
);
CREATE TABLE public.from_duckdb_to_postgres_upsert (
    id bigint NOT NULL,
    amount numeric,
    price numeric,
    ratio double precision,
    zoned timestamp with time zone,
    naive timestamp without time zone,
    day date,
    clock time without time zone,
    token text,
    paid boolean,
    photo bytea,
    extra jsonb,
    name text
);
CREATE TABLE public.from_jsonl_to_postgres (
    id bigint,
    price double precision,
    zoned text,
    paid boolean,
    extra jsonb
);
CREATE TABLE public.from_jsonl_to_postgres_upsert (
    id bigint NOT NULL,
    price double precision,
    zoned text,
    paid boolean,
    extra jsonb
);
CREATE TABLE public.from_parquet_to_postgres (
    id bigint,
    amount numeric,
    zoned timestamp with time zone,
    naive timestamp without time zone,
    day date,
    photo bytea
);
CREATE TABLE public.from_parquet_to_postgres_upsert (
    id bigint NOT NULL,
    amount numeric,
    zoned timestamp with time zone,
    naive timestamp without time zone,
    day date,
    photo bytea
);
CREATE TABLE public.from_sqlite_to_postgres (
    id bigint,
    amount double precision,
    price double precision,
    ratio double precision,
    zoned text,
    naive text,
    day text,
    clock text,
    token text,
    paid bigint,
    photo text,
    extra text,
    name text
);
CREATE TABLE public.from_sqlite_to_postgres_upsert (
    id bigint NOT NULL,
    amount double precision,
    price double precision,
    ratio double precision,
    zoned text,
    naive text,
    day text,
    clock text,
    token text,
    paid bigint,
    photo text,
    extra text,
    name text
);
INSERT INTO public.from_duckdb_to_postgres VALUES (1, 12345678901234567891.10, 1.10, 1.1, '2026-03-01 08:00:00.1+00', '2026-03-01 10:00:01', '2026-03-01', '10:00:01.5', 'abcdef00-0000-4000-8000-000000000001', true, '\x6231', '{"a": [1, 1.5]}', 'né 1');
INSERT INTO public.from_duckdb_to_postgres VALUES (2, 12345678901234567892.10, 2.10, 2.1, '2026-03-02 08:00:00.1+00', '2026-03-02 10:00:01', '2026-03-02', '10:00:02.5', 'abcdef00-0000-4000-8000-000000000002', true, '\x6232', '{"a": [2, 1.5]}', 'né 1');
INSERT INTO public.from_duckdb_to_postgres_upsert VALUES (1, 12345678901234567891.10, 1.10, 1.1, '2026-03-01 08:00:00.1+00', '2026-03-01 10:00:01', '2026-03-01', '10:00:01.5', 'abcdef00-0000-4000-8000-000000000001', true, '\x6231', '{"a": [1, 1.5]}', 'né 1');
INSERT INTO public.from_duckdb_to_postgres_upsert VALUES (2, 12345678901234567892.10, 2.10, 2.1, '2026-03-02 08:00:00.1+00', '2026-03-02 10:00:01', '2026-03-02', '10:00:02.5', 'abcdef00-0000-4000-8000-000000000002', true, '\x6232', '{"a": [2, 1.5]}', 'né 1');
INSERT INTO public.from_jsonl_to_postgres VALUES (1, 1.1, '2026-03-01 10:00:00.1+02:00', true, '{"a": [1, 1.5]}');
INSERT INTO public.from_jsonl_to_postgres VALUES (2, 2.1, '2026-03-02 10:00:00.1+02:00', true, '{"a": [2, 1.5]}');
INSERT INTO public.from_jsonl_to_postgres_upsert VALUES (1, 1.1, '2026-03-01 10:00:00.1+02:00', true, '{"a": [1, 1.5]}');
INSERT INTO public.from_jsonl_to_postgres_upsert VALUES (2, 2.1, '2026-03-02 10:00:00.1+02:00', true, '{"a": [2, 1.5]}');
INSERT INTO public.from_parquet_to_postgres VALUES (1, 12345678901234567890.10, '2026-03-01 10:00:00.5+00', '2026-03-01 10:00:00', '2026-03-01', '\xff0001');
INSERT INTO public.from_parquet_to_postgres VALUES (2, 12345678901234567890.10, '2026-03-02 10:00:00.5+00', '2026-03-02 10:00:00', '2026-03-02', '\xff0002');
INSERT INTO public.from_parquet_to_postgres_upsert VALUES (1, 12345678901234567890.10, '2026-03-01 10:00:00.5+00', '2026-03-01 10:00:00', '2026-03-01', '\xff0001');
INSERT INTO public.from_parquet_to_postgres_upsert VALUES (2, 12345678901234567890.10, '2026-03-02 10:00:00.5+00', '2026-03-02 10:00:00', '2026-03-02', '\xff0002');
INSERT INTO public.from_sqlite_to_postgres VALUES (1, 1.2345678901234567e+19, 1.1, 1.1, '2026-03-01 10:00:00.1+02:00', '2026-03-01 10:00:01', '2026-03-01', '10:00:01.5', 'abcdef00-0000-4000-8000-000000000001', 1, 'b1', '{"a": [1, 1.50]}', 'né 1');
INSERT INTO public.from_sqlite_to_postgres VALUES (2, 1.2345678901234567e+19, 2.1, 2.1, '2026-03-02 10:00:00.1+02:00', '2026-03-02 10:00:01', '2026-03-02', '10:00:02.5', 'abcdef00-0000-4000-8000-000000000002', 1, 'b2', '{"a": [2, 1.50]}', 'né 1');
INSERT INTO public.from_sqlite_to_postgres_upsert VALUES (1, 1.2345678901234567e+19, 1.1, 1.1, '2026-03-01 10:00:00.1+02:00', '2026-03-01 10:00:01', '2026-03-01', '10:00:01.5', 'abcdef00-0000-4000-8000-000000000001', 1, 'b1', '{"a": [1, 1.50]}', 'né 1');
INSERT INTO public.from_sqlite_to_postgres_upsert VALUES (2, 1.2345678901234567e+19, 2.1, 2.1, '2026-03-02 10:00:00.1+02:00', '2026-03-02 10:00:01', '2026-03-02', '10:00:02.5', 'abcdef00-0000-4000-8000-000000000002', 1, 'b2', '{"a": [2, 1.50]}', 'né 1');
ALTER TABLE ONLY public.from_duckdb_to_postgres_upsert
    ADD CONSTRAINT from_duckdb_to_postgres_upsert_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.from_jsonl_to_postgres_upsert
    ADD CONSTRAINT from_jsonl_to_postgres_upsert_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.from_parquet_to_postgres_upsert
    ADD CONSTRAINT from_parquet_to_postgres_upsert_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.from_sqlite_to_postgres_upsert
    ADD CONSTRAINT from_sqlite_to_postgres_upsert_pkey PRIMARY KEY (id);
