CREATE TABLE public.orders (
    id integer,
    by_integer bigint,
    by_text text,
    by_digits text,
    by_float double precision,
    by_decimal numeric(9,2),
    by_date date,
    by_timestamp timestamp without time zone,
    by_timestamptz timestamp with time zone,
    by_uuid uuid,
    by_boolean boolean,
    by_bytes bytea
);
INSERT INTO public.orders VALUES (0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.orders VALUES (1, -3999999, 'né''1', '1', -1.5, -1.50, '2026-03-01', '2026-03-01 10:00:01.5', '2026-03-01 08:00:01+00', 'abcdef00-0000-4000-8000-000000000001', true, '\x6231');
INSERT INTO public.orders VALUES (2, -29999998, 'né''2', '2', -1, -1.00, '2026-03-02', '2026-03-01 10:00:02.5', '2026-03-01 08:00:02+00', 'abcdef00-0000-4000-8000-000000000002', false, '\x6232');
INSERT INTO public.orders VALUES (3, -199999997, 'né''3', '3', -0.5, -0.50, '2026-03-03', '2026-03-01 10:00:03.5', '2026-03-01 08:00:03+00', 'abcdef00-0000-4000-8000-000000000003', true, '\x6233');
INSERT INTO public.orders VALUES (4, -999999996, 'né''4', '4', 0, 0.00, '2026-03-04', '2026-03-01 10:00:04.5', '2026-03-01 08:00:04+00', 'abcdef00-0000-4000-8000-000000000004', false, '\x6234');
INSERT INTO public.orders VALUES (5, 5, 'né''5', '5', 0.5, 0.50, '2026-03-05', '2026-03-01 10:00:05.5', '2026-03-01 08:00:05+00', 'abcdef00-0000-4000-8000-000000000005', true, '\x6235');
INSERT INTO public.orders VALUES (6, 100000000006, 'né''6', '6', 1, 1.00, '2026-03-06', '2026-03-01 10:00:06.5', '2026-03-01 08:00:06+00', 'abcdef00-0000-4000-8000-000000000006', false, '\x6236');
INSERT INTO public.orders VALUES (7, 2000000000007, 'né''7', '7', 1.5, 1.50, '2026-03-07', '2026-03-01 10:00:07.5', '2026-03-01 08:00:07+00', 'abcdef00-0000-4000-8000-000000000007', true, '\x6237');
INSERT INTO public.orders VALUES (8, 30000000000008, 'né''8', '8', 2, 2.00, '2026-03-08', '2026-03-01 10:00:08.5', '2026-03-01 08:00:08+00', 'abcdef00-0000-4000-8000-000000000008', false, '\x6238');
INSERT INTO public.orders VALUES (9, 400000000000009, 'né''9', '9', 2.5, 2.50, '2026-03-09', '2026-03-01 10:00:09.5', '2026-03-01 08:00:09+00', 'abcdef00-0000-4000-8000-000000000009', true, '\x6239');
INSERT INTO public.orders VALUES (10, 5000000000000010, 'né''10', '10', 3, 3.00, '2026-03-10', '2026-03-01 10:00:10.5', '2026-03-01 08:00:10+00', 'abcdef00-0000-4000-8000-000000000010', false, '\x623130');
INSERT INTO public.orders VALUES (11, 60000000000000011, 'né''11', '11', 3.5, 3.50, '2026-03-11', '2026-03-01 10:00:11.5', '2026-03-01 08:00:11+00', 'abcdef00-0000-4000-8000-000000000011', true, '\x623131');
