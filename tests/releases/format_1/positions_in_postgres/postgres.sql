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
CREATE TABLE public.orders (
    id integer,
    by_integer bigint,
    by_text text,
    by_date date,
    by_timestamp timestamp without time zone,
    by_timestamptz timestamp with time zone,
    by_decimal numeric(9,2),
    by_wide numeric(30,2),
    by_float double precision
);
INSERT INTO public.faucet_state_format VALUES (1);
INSERT INTO public.faucet_state_owners VALUES (3965749943620282815, '429a5cd3ba504410915c022de0c0a578');
INSERT INTO public.faucet_state_owners VALUES (2533530866677972767, '220da242fbc24675a9cf1045301ef34d');
INSERT INTO public.faucet_state_owners VALUES (3712472896595252494, 'c8031bc18d9d4c658e3b30caa197b7c9');
INSERT INTO public.faucet_state_owners VALUES (5964974390590740508, 'c16de19f349d4a64aa796b72ae32e459');
INSERT INTO public.faucet_state_owners VALUES (1960661459901532272, '4868a6274452444b9c9319492071a9bb');
INSERT INTO public.faucet_state_owners VALUES (6913656911899388964, '5908c4b29bed430bbb2c9cd727a199f2');
INSERT INTO public.faucet_state_owners VALUES (3899543476151208852, 'd198773d9d2a4e57a2687dada1946e54');
INSERT INTO public.faucet_state_owners VALUES (7712452663750786119, 'f9c670bca4d04eb0a15ced849ce86fb6');
INSERT INTO public.faucet_state_owners VALUES (1691765474358053650, 'fea0fa4a3cea4a38aa3690589ad5b8a2');
INSERT INTO public.faucet_state_owners VALUES (4274643654081859392, '7e0895f46f9f4b7b99ee7b4fdb60c87e');
INSERT INTO public.faucet_state_owners VALUES (3155021507622506617, '541a024298b74f008d1169767fcb8e3d');
INSERT INTO public.faucet_state_owners VALUES (3349867360619263913, '56c9eeef6faf4c08b7495526ec8b90d5');
INSERT INTO public.faucet_state_owners VALUES (8327297171831626189, 'f51f60aac5ea441184b20fbf876b8192');
INSERT INTO public.faucet_state_owners VALUES (6738284429006501238, '5ddf9b09dc0f48a7a528d0082cf2a224');
INSERT INTO public.faucet_state_owners VALUES (6620433977618121027, '1fb47c921e734e9fa4d656bab1170e59');
INSERT INTO public.faucet_state_owners VALUES (5462066366404697049, 'e46643d5c53d4f86955d99aa7c6a8952');
INSERT INTO public.faucet_state_owners VALUES (3976900464490802062, '7c797fb904954d5d9e5b3c4b4613745b');
INSERT INTO public.faucet_state_owners VALUES (467492602997143126, 'd698b697a5fa4802a4a52db83f02113d');
INSERT INTO public.faucet_state_owners VALUES (5748501845845785563, '5fb8cc97506a4ca390685ad8d459c422');
INSERT INTO public.faucet_state_owners VALUES (5961425737914110666, 'd61a56885be04f1098ca12041f62ea27');
INSERT INTO public.faucet_state_owners VALUES (8667945077304783171, '184f8e4c082e497d9065ef80657bcae4');
INSERT INTO public.faucet_state_owners VALUES (6478954190268331013, '9a0220e87bb443b6ae4e3f0903022885');
INSERT INTO public.faucet_state_owners VALUES (2078093944132313314, 'de9e1ed71a5548cf9d44ae5a9e0a590f');
INSERT INTO public.faucet_state_owners VALUES (7375422979901773814, '09caf5b7d59f4ba5a263fc95428079af');
INSERT INTO public.faucet_state_owners VALUES (3215501621433386669, '59153be9e2f341a3ab833c959c13d484');
INSERT INTO public.faucet_state_owners VALUES (7402411733846632942, '43ffeb44b6144464a71403318575efaf');
INSERT INTO public.faucet_state_owners VALUES (1130013181778450047, '176da67e28e741f1b9355b44ced4bccb');
INSERT INTO public.faucet_state_owners VALUES (1157980374567742117, '861f34ad7d244422a5e53d6641545ea0');
INSERT INTO public.faucet_state_owners VALUES (6139956590485285865, '388561e9442e47df9e24c0c28b623532');
INSERT INTO public.faucet_state_owners VALUES (6875605378450934648, '34d37a443ef34aad93579ebbcf31d322');
INSERT INTO public.faucet_state_owners VALUES (5524578645818592138, '194e6705692541319bf6f53c3d1eb464');
INSERT INTO public.faucet_state_owners VALUES (798763259984005418, 'd2145ccc1fa54f77bc917b72d5e0112d');
INSERT INTO public.faucet_state_owners VALUES (7340396378829941606, '52a0f00e43d74ea78eb413a3a1fd6f91');
INSERT INTO public.faucet_state_owners VALUES (88455832798054983, '00d42459d9c743aebfe27c4a067084b5');
INSERT INTO public.faucet_state_owners VALUES (1506858848330451368, '32d913f4eb864977bf2bcabd272e2e23');
INSERT INTO public.faucet_state_pipelines VALUES ('shop::csv', '{"source.type": "csv", "source.path": "./in/a.csv", "source.delimiter": ";", "sink.type": "sqlite", "sink.table_name": "csv", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO public.faucet_state_pipelines VALUES ('shop::csv_cp1252', '{"source.type": "csv", "source.path": "<<folder>>/in/b.csv", "source.encoding": "cp1252", "sink.type": "sqlite", "sink.table_name": "csv_cp1252", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO public.faucet_state_pipelines VALUES ('shop::jsonl', '{"source.type": "jsonl", "source.path": "in/*.jsonl", "sink.type": "sqlite", "sink.table_name": "jsonl", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO public.faucet_state_pipelines VALUES ('shop::jsonl_gzip', '{"source.type": "jsonl", "source.path": "./in/a.jsonl.gz", "sink.type": "sqlite", "sink.table_name": "jsonl_gzip", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO public.faucet_state_pipelines VALUES ('shop::parquet', '{"source.type": "parquet", "source.source.type": "local_path", "source.source.path": "./in/a.parquet", "sink.type": "sqlite", "sink.table_name": "parquet", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO public.faucet_state_pipelines VALUES ('shop::parquet_glob', '{"source.type": "parquet", "source.source.type": "glob", "source.source.pattern": "in/*.parquet", "source.columns": "[\"id\"]", "sink.type": "sqlite", "sink.table_name": "parquet_glob", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO public.faucet_state_pipelines VALUES ('shop::datagen', '{"source.type": "datagen", "source.partitions": "1", "source.seed": "7", "source.count": "8", "sink.type": "sqlite", "sink.table_name": "datagen", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO public.faucet_state_pipelines VALUES ('shop::rest_number', '{"source.type": "rest", "source.base_url": "http://<<api>>", "source.path": "/orders", "source.records_path": "$.data[*]", "source.partitions": "[{\"shop\": \"eu\"}]", "source.replication_method.type": "Incremental", "source.replication_key": "id", "sink.type": "sqlite", "sink.table_name": "rest_number", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO public.faucet_state_pipelines VALUES ('shop::rest_time', '{"source.type": "rest", "source.base_url": "http://<<api>>", "source.path": "/orders", "source.records_path": "$.data[*]", "source.replication_method.type": "Incremental", "source.replication_key": "at", "source.replication_bind.name": "since", "sink.type": "sqlite", "sink.table_name": "rest_time", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO public.faucet_state_pipelines VALUES ('shop::from_sqlite_integer', '{"source.type": "sqlite", "source.query": "SELECT * FROM orders", "source.incremental.column": "by_integer", "source.database_url": "./in/shop.db", "sink.type": "sqlite", "sink.table_name": "from_sqlite_integer", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO public.faucet_state_pipelines VALUES ('shop::from_sqlite_text', '{"source.type": "sqlite", "source.query": "SELECT * FROM orders", "source.incremental.column": "by_text", "source.database_url": "./in/shop.db", "sink.type": "sqlite", "sink.table_name": "from_sqlite_text", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO public.faucet_state_pipelines VALUES ('shop::from_sqlite_date', '{"source.type": "sqlite", "source.query": "SELECT * FROM orders", "source.incremental.column": "by_date", "source.database_url": "./in/shop.db", "sink.type": "sqlite", "sink.table_name": "from_sqlite_date", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO public.faucet_state_pipelines VALUES ('shop::from_sqlite_timestamp', '{"source.type": "sqlite", "source.query": "SELECT * FROM orders", "source.incremental.column": "by_timestamp", "source.database_url": "./in/shop.db", "sink.type": "sqlite", "sink.table_name": "from_sqlite_timestamp", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO public.faucet_state_pipelines VALUES ('shop::from_sqlite_timestamptz', '{"source.type": "sqlite", "source.query": "SELECT * FROM orders", "source.incremental.column": "by_timestamptz", "source.database_url": "./in/shop.db", "sink.type": "sqlite", "sink.table_name": "from_sqlite_timestamptz", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO public.faucet_state_pipelines VALUES ('shop::from_sqlite_decimal', '{"source.type": "sqlite", "source.query": "SELECT * FROM orders", "source.incremental.column": "by_decimal", "source.database_url": "./in/shop.db", "sink.type": "sqlite", "sink.table_name": "from_sqlite_decimal", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO public.faucet_state_pipelines VALUES ('shop::from_sqlite_float', '{"source.type": "sqlite", "source.query": "SELECT * FROM orders", "source.incremental.column": "by_float", "source.database_url": "./in/shop.db", "sink.type": "sqlite", "sink.table_name": "from_sqlite_float", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO public.faucet_state_pipelines VALUES ('shop::from_sqlite_shards', '{"source.type": "sqlite", "source.query": "SELECT * FROM orders", "source.incremental.column": "id", "source.shard.key": "by_text", "source.shard.count": "2", "source.database_url": "./in/shop.db", "sink.type": "sqlite", "sink.table_name": "from_sqlite_shards", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO public.faucet_state_pipelines VALUES ('shop::from_duckdb_integer', '{"source.type": "duckdb", "source.query": "SELECT * FROM orders", "source.incremental.column": "by_integer", "source.database": "./in/shop.duckdb", "sink.type": "sqlite", "sink.table_name": "from_duckdb_integer", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO public.faucet_state_pipelines VALUES ('shop::from_duckdb_text', '{"source.type": "duckdb", "source.query": "SELECT * FROM orders", "source.incremental.column": "by_text", "source.database": "./in/shop.duckdb", "sink.type": "sqlite", "sink.table_name": "from_duckdb_text", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO public.faucet_state_pipelines VALUES ('shop::from_duckdb_date', '{"source.type": "duckdb", "source.query": "SELECT * FROM orders", "source.incremental.column": "by_date", "source.database": "./in/shop.duckdb", "sink.type": "sqlite", "sink.table_name": "from_duckdb_date", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO public.faucet_state_pipelines VALUES ('shop::from_duckdb_timestamp', '{"source.type": "duckdb", "source.query": "SELECT * FROM orders", "source.incremental.column": "by_timestamp", "source.database": "./in/shop.duckdb", "sink.type": "sqlite", "sink.table_name": "from_duckdb_timestamp", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO public.faucet_state_pipelines VALUES ('shop::from_duckdb_timestamptz', '{"source.type": "duckdb", "source.query": "SELECT * FROM orders", "source.incremental.column": "by_timestamptz", "source.database": "./in/shop.duckdb", "sink.type": "sqlite", "sink.table_name": "from_duckdb_timestamptz", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO public.faucet_state_pipelines VALUES ('shop::from_duckdb_decimal', '{"source.type": "duckdb", "source.query": "SELECT * FROM orders", "source.incremental.column": "by_decimal", "source.database": "./in/shop.duckdb", "sink.type": "sqlite", "sink.table_name": "from_duckdb_decimal", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO public.faucet_state_pipelines VALUES ('shop::from_duckdb_wide', '{"source.type": "duckdb", "source.query": "SELECT * FROM orders", "source.incremental.column": "by_wide", "source.database": "./in/shop.duckdb", "sink.type": "sqlite", "sink.table_name": "from_duckdb_wide", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO public.faucet_state_pipelines VALUES ('shop::from_duckdb_float', '{"source.type": "duckdb", "source.query": "SELECT * FROM orders", "source.incremental.column": "by_float", "source.database": "./in/shop.duckdb", "sink.type": "sqlite", "sink.table_name": "from_duckdb_float", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO public.faucet_state_pipelines VALUES ('shop::from_duckdb_shards', '{"source.type": "duckdb", "source.query": "SELECT * FROM orders", "source.incremental.column": "id", "source.shard.key": "by_text", "source.shard.count": "2", "source.database": "./in/shop.duckdb", "sink.type": "sqlite", "sink.table_name": "from_duckdb_shards", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO public.faucet_state_pipelines VALUES ('shop::from_postgres_integer', '{"source.type": "postgres", "source.query": "SELECT * FROM orders", "source.incremental.column": "by_integer", "source.connection_url": "postgresql://faucet@<<postgres>>", "sink.type": "sqlite", "sink.table_name": "from_postgres_integer", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO public.faucet_state_pipelines VALUES ('shop::from_postgres_text', '{"source.type": "postgres", "source.query": "SELECT * FROM orders", "source.incremental.column": "by_text", "source.connection_url": "postgresql://faucet@<<postgres>>", "sink.type": "sqlite", "sink.table_name": "from_postgres_text", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO public.faucet_state_pipelines VALUES ('shop::from_postgres_date', '{"source.type": "postgres", "source.query": "SELECT * FROM orders", "source.incremental.column": "by_date", "source.connection_url": "postgresql://faucet@<<postgres>>", "sink.type": "sqlite", "sink.table_name": "from_postgres_date", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO public.faucet_state_pipelines VALUES ('shop::from_postgres_timestamp', '{"source.type": "postgres", "source.query": "SELECT * FROM orders", "source.incremental.column": "by_timestamp", "source.connection_url": "postgresql://faucet@<<postgres>>", "sink.type": "sqlite", "sink.table_name": "from_postgres_timestamp", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO public.faucet_state_pipelines VALUES ('shop::from_postgres_timestamptz', '{"source.type": "postgres", "source.query": "SELECT * FROM orders", "source.incremental.column": "by_timestamptz", "source.connection_url": "postgresql://faucet@<<postgres>>", "sink.type": "sqlite", "sink.table_name": "from_postgres_timestamptz", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO public.faucet_state_pipelines VALUES ('shop::from_postgres_decimal', '{"source.type": "postgres", "source.query": "SELECT * FROM orders", "source.incremental.column": "by_decimal", "source.connection_url": "postgresql://faucet@<<postgres>>", "sink.type": "sqlite", "sink.table_name": "from_postgres_decimal", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO public.faucet_state_pipelines VALUES ('shop::from_postgres_wide', '{"source.type": "postgres", "source.query": "SELECT * FROM orders", "source.incremental.column": "by_wide", "source.connection_url": "postgresql://faucet@<<postgres>>", "sink.type": "sqlite", "sink.table_name": "from_postgres_wide", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO public.faucet_state_pipelines VALUES ('shop::from_postgres_float', '{"source.type": "postgres", "source.query": "SELECT * FROM orders", "source.incremental.column": "by_float", "source.connection_url": "postgresql://faucet@<<postgres>>", "sink.type": "sqlite", "sink.table_name": "from_postgres_float", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO public.faucet_state_pipelines VALUES ('shop::from_postgres_shards', '{"source.type": "postgres", "source.query": "SELECT * FROM orders", "source.incremental.column": "id", "source.shard.key": "by_text", "source.shard.count": "2", "source.connection_url": "postgresql://faucet@<<postgres>>", "sink.type": "sqlite", "sink.table_name": "from_postgres_shards", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO public.faucet_state_positions VALUES ('shop::csv', '"./in/a.csv"', '{"version": 1, "inode": <<inode:in/a.csv>>, "size": 88, "modified": 1780000000123456000, "read": 48, "checksum": 2024014836, "offset": 48, "line": 9, "mid_line": false}');
INSERT INTO public.faucet_state_positions VALUES ('shop::csv_cp1252', '"<<folder>>/in/b.csv"', '{"version": 1, "inode": <<inode:in/b.csv>>, "size": 46, "modified": 1780000000123456000, "read": 25, "checksum": 3715115301, "offset": 31, "line": 5, "mid_line": false}');
INSERT INTO public.faucet_state_positions VALUES ('shop::jsonl', '"in/a.jsonl"', '{"version": 1, "inode": <<inode:in/a.jsonl>>, "size": 216, "modified": 1780000000123456000, "read": 108, "checksum": 2333732361, "offset": 108, "line": 4, "mid_line": false}');
INSERT INTO public.faucet_state_positions VALUES ('shop::jsonl_gzip', '"./in/a.jsonl.gz"', '{"version": 1, "inode": <<inode:in/a.jsonl.gz>>, "size": 90, "modified": 1780000000123456000, "read": 45, "checksum": 281378940, "offset": 108, "line": 4, "mid_line": false}');
INSERT INTO public.faucet_state_positions VALUES ('shop::parquet', '"./in/a.parquet"', '{"version": 1, "file": "359:1780000000123456000", "row": 4}');
INSERT INTO public.faucet_state_positions VALUES ('shop::parquet_glob', '"in/a.parquet"', '{"version": 1, "file": "359:1780000000123456000", "row": 4}');
INSERT INTO public.faucet_state_positions VALUES ('shop::datagen', '"storefront:0"', '4');
INSERT INTO public.faucet_state_positions VALUES ('shop::rest_number', '"shop=eu"', '{"page": 1, "rows": 4, "key": "id", "bookmark": 4}');
INSERT INTO public.faucet_state_positions VALUES ('shop::rest_time', '"api"', '{"page": 1, "rows": 4, "key": "at", "bookmark": "2026-03-04T10:00:00+02:00"}');
INSERT INTO public.faucet_state_positions VALUES ('shop::from_sqlite_integer', '"query"', '{"column": "by_integer", "value": 9007199254740993}');
INSERT INTO public.faucet_state_positions VALUES ('shop::from_sqlite_text', '"query"', '{"column": "by_text", "value": "o''n\u00e9"}');
INSERT INTO public.faucet_state_positions VALUES ('shop::from_sqlite_date', '"query"', '{"column": "by_date", "value": "2026-03-01"}');
INSERT INTO public.faucet_state_positions VALUES ('shop::from_sqlite_timestamp', '"query"', '{"column": "by_timestamp", "value": "2026-03-01 10:00:00.000003"}');
INSERT INTO public.faucet_state_positions VALUES ('shop::from_sqlite_timestamptz', '"query"', '{"column": "by_timestamptz", "value": "2026-03-01 10:00:00.000003+02:00"}');
INSERT INTO public.faucet_state_positions VALUES ('shop::from_sqlite_decimal', '"query"', '{"column": "by_decimal", "value": 9.1}');
INSERT INTO public.faucet_state_positions VALUES ('shop::from_sqlite_float', '"query"', '{"column": "by_float", "value": 0.30000000000000004}');
INSERT INTO public.faucet_state_positions VALUES ('shop::from_sqlite_shards', '"shard-1"', '{"column": "id", "shard": ["by_text", 2], "value": 4}');
INSERT INTO public.faucet_state_positions VALUES ('shop::from_duckdb_integer', '"query"', '{"column": "by_integer", "value": 9007199254740993}');
INSERT INTO public.faucet_state_positions VALUES ('shop::from_duckdb_text', '"query"', '{"column": "by_text", "value": "o''n\u00e9"}');
INSERT INTO public.faucet_state_positions VALUES ('shop::from_duckdb_date', '"query"', '{"column": "by_date", "value": "2026-03-01"}');
INSERT INTO public.faucet_state_positions VALUES ('shop::from_duckdb_timestamp', '"query"', '{"column": "by_timestamp", "value": "2026-03-01T10:00:00.000003"}');
INSERT INTO public.faucet_state_positions VALUES ('shop::from_duckdb_timestamptz', '"query"', '{"column": "by_timestamptz", "value": "2026-03-01T08:00:00.000003+00:00"}');
INSERT INTO public.faucet_state_positions VALUES ('shop::from_duckdb_decimal', '"query"', '{"column": "by_decimal", "value": 9.1}');
INSERT INTO public.faucet_state_positions VALUES ('shop::from_duckdb_wide', '"query"', '{"column": "by_wide", "value": 1e+19}');
INSERT INTO public.faucet_state_positions VALUES ('shop::from_duckdb_float', '"query"', '{"column": "by_float", "value": 0.30000000000000004}');
INSERT INTO public.faucet_state_positions VALUES ('shop::from_duckdb_shards', '"shard-0"', '{"column": "id", "shard": ["by_text", 2], "value": 5}');
INSERT INTO public.faucet_state_positions VALUES ('shop::from_duckdb_shards', '"shard-1"', '{"column": "id", "shard": ["by_text", 2], "value": 2}');
INSERT INTO public.faucet_state_positions VALUES ('shop::from_postgres_integer', '"query"', '{"column": "by_integer", "value": 9007199254740993}');
INSERT INTO public.faucet_state_positions VALUES ('shop::from_postgres_text', '"query"', '{"column": "by_text", "value": "o''n\u00e9"}');
INSERT INTO public.faucet_state_positions VALUES ('shop::from_postgres_date', '"query"', '{"column": "by_date", "value": "2026-03-01"}');
INSERT INTO public.faucet_state_positions VALUES ('shop::from_postgres_timestamp', '"query"', '{"column": "by_timestamp", "value": "2026-03-01 10:00:00.000003"}');
INSERT INTO public.faucet_state_positions VALUES ('shop::from_postgres_timestamptz', '"query"', '{"column": "by_timestamptz", "value": "2026-03-01 08:00:00.000003+00"}');
INSERT INTO public.faucet_state_positions VALUES ('shop::from_postgres_decimal', '"query"', '{"column": "by_decimal", "value": "9.10"}');
INSERT INTO public.faucet_state_positions VALUES ('shop::from_postgres_wide', '"query"', '{"column": "by_wide", "value": "10000000000000000000.20"}');
INSERT INTO public.faucet_state_positions VALUES ('shop::from_postgres_float', '"query"', '{"column": "by_float", "value": "0.30000000000000004"}');
INSERT INTO public.faucet_state_positions VALUES ('shop::from_postgres_shards', '"shard-0"', '{"column": "id", "shard": ["by_text", 2], "value": 8}');
INSERT INTO public.faucet_state_positions VALUES ('shop::from_postgres_shards', '"shard-1"', '{"column": "id", "shard": ["by_text", 2], "value": 2}');
INSERT INTO public.orders VALUES (1, 9, 'a', '1969-12-31', '2026-03-01 10:00:00.000001', '2026-03-01 08:00:00.000001+00', -1.50, 9.50, -1.5);
INSERT INTO public.orders VALUES (2, 9, 'a', '1969-12-31', '2026-03-01 10:00:00.000001', '2026-03-01 08:00:00.000001+00', -1.50, 9.50, -1.5);
INSERT INTO public.orders VALUES (3, 9007199254740992, 'o''n', '2026-02-28', '2026-03-01 10:00:00.000002', '2026-03-01 08:00:00.000002+00', 9.09, 10000000000000000000.10, 0.3);
INSERT INTO public.orders VALUES (4, 9007199254740993, 'o''né', '2026-03-01', '2026-03-01 10:00:00.000003', '2026-03-01 08:00:00.000003+00', 9.10, 10000000000000000000.20, 0.30000000000000004);
INSERT INTO public.orders VALUES (5, 9007199254740993, 'o''né', '2026-03-01', '2026-03-01 10:00:00.000003', '2026-03-01 08:00:00.000003+00', 9.10, 10000000000000000000.20, 0.30000000000000004);
INSERT INTO public.orders VALUES (6, 9007199254740993, 'o''né', '2026-03-01', '2026-03-01 10:00:00.000003', '2026-03-01 08:00:00.000003+00', 9.10, 10000000000000000000.20, 0.30000000000000004);
INSERT INTO public.orders VALUES (7, 9007199254740994, 'p', '2026-03-02', '2026-03-01 10:00:00.000004', '2026-03-01 08:00:00.000004+00', 9.11, 10000000000000000000.30, 9.5);
INSERT INTO public.orders VALUES (8, 100000000000000000, 'q', '2027-01-01', '2026-03-01 10:00:00.000005', '2026-03-01 08:00:00.000005+00', 10.00, 10000000000000000000.40, 10.5);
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
