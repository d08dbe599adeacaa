CREATE TABLE public.from_postgres_to_postgres (
    id integer,
    amount numeric(30,2),
    price numeric(9,2),
    ratio double precision,
    zoned timestamp with time zone,
    naive timestamp without time zone,
    day date,
    clock time without time zone,
    token uuid,
    paid boolean,
    photo bytea,
    extra json,
    name text
);
CREATE TABLE public.from_postgres_to_postgres_upsert (
    id integer NOT NULL,
    amount numeric(30,2),
    price numeric(9,2),
    ratio double precision,
    zoned timestamp with time zone,
    naive timestamp without time zone,
    day date,
    clock time without time zone,
    token uuid,
    paid boolean,
    photo bytea,
    extra json,
    name text
);
CREATE TABLE public.orders (
    id integer,
    amount numeric(30,2),
    price numeric(9,2),
    ratio double precision,
    zoned timestamp with time zone,
    naive timestamp without time zone,
    day date,
    clock time without time zone,
    token uuid,
    paid boolean,
    photo bytea,
    extra json,
    name text
);
INSERT INTO public.from_postgres_to_postgres VALUES (1, 12345678901234567891.10, 1.10, 1.1, '2026-03-01 08:00:00.1+00', '2026-03-01 10:00:01', '2026-03-01', '10:00:01.5', 'abcdef00-0000-4000-8000-000000000001', true, '\x6231', '{"a": [1, 1.50]}', 'né 1');
INSERT INTO public.from_postgres_to_postgres VALUES (2, 12345678901234567892.10, 2.10, 2.1, '2026-03-02 08:00:00.1+00', '2026-03-02 10:00:01', '2026-03-02', '10:00:02.5', 'abcdef00-0000-4000-8000-000000000002', true, '\x6232', '{"a": [2, 1.50]}', 'né 1');
INSERT INTO public.from_postgres_to_postgres_upsert VALUES (1, 12345678901234567891.10, 1.10, 1.1, '2026-03-01 08:00:00.1+00', '2026-03-01 10:00:01', '2026-03-01', '10:00:01.5', 'abcdef00-0000-4000-8000-000000000001', true, '\x6231', '{"a": [1, 1.50]}', 'né 1');
INSERT INTO public.from_postgres_to_postgres_upsert VALUES (2, 12345678901234567892.10, 2.10, 2.1, '2026-03-02 08:00:00.1+00', '2026-03-02 10:00:01', '2026-03-02', '10:00:02.5', 'abcdef00-0000-4000-8000-000000000002', true, '\x6232', '{"a": [2, 1.50]}', 'né 1');
INSERT INTO public.orders VALUES (2, 12345678901234567892.20, 2.20, 2.2, '2026-03-02 08:00:00.2+00', '2026-03-02 10:00:02', '2026-03-02', '10:00:02.5', 'abcdef00-0000-4000-8000-000000000002', true, '\x6232', '{"a": [2, 1.50]}', 'né 2');
INSERT INTO public.orders VALUES (3, 12345678901234567893.20, 3.20, 3.2, '2026-03-03 08:00:00.2+00', '2026-03-03 10:00:02', '2026-03-03', '10:00:03.5', 'abcdef00-0000-4000-8000-000000000003', true, '\x6233', '{"a": [3, 1.50]}', 'né 2');
ALTER TABLE ONLY public.from_postgres_to_postgres_upsert
    ADD CONSTRAINT from_postgres_to_postgres_upsert_pkey PRIMARY KEY (id);
