CREATE TABLE public.orders (
    id bigint
);
INSERT INTO public.orders VALUES (1);
