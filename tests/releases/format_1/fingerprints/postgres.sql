CREATE TABLE public."Merged" (
    id integer NOT NULL,
    seq integer
);
CREATE TABLE public.orders (
    id integer,
    seq integer,
    op text
);
CREATE TABLE public.whole (
    body jsonb
);
INSERT INTO public."Merged" VALUES (1, 1);
INSERT INTO public.orders VALUES (1, 1, 'u');
INSERT INTO public.whole VALUES ('{"id": 1, "op": "u", "seq": 1}');
ALTER TABLE ONLY public."Merged"
    ADD CONSTRAINT "Merged_pkey" PRIMARY KEY (id);
