BEGIN TRANSACTION;
CREATE TABLE faucet_backfills (
            id TEXT PRIMARY KEY, pipeline TEXT NOT NULL, destination TEXT NOT NULL,
            range_start TEXT NOT NULL, range_end TEXT NOT NULL, window_size TEXT, timezone TEXT NOT NULL,
            concurrency BIGINT NOT NULL, planned INTEGER NOT NULL, descriptor TEXT NOT NULL,
            fingerprint TEXT NOT NULL, launched_at DOUBLE PRECISION NOT NULL,
            request_json TEXT NOT NULL, gaps_json TEXT NOT NULL, displaced INTEGER NOT NULL DEFAULT 0);
CREATE TABLE faucet_format (version INTEGER NOT NULL);
INSERT INTO "faucet_format" VALUES(1);
CREATE TABLE faucet_pipelines (pipeline TEXT PRIMARY KEY, fingerprint TEXT NOT NULL);
INSERT INTO "faucet_pipelines" VALUES('shop::csv','{"source.type": "csv", "source.path": "./in/a.csv", "source.delimiter": ";", "sink.type": "sqlite", "sink.table_name": "csv", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO "faucet_pipelines" VALUES('shop::csv_cp1252','{"source.type": "csv", "source.path": "<<folder>>/in/b.csv", "source.encoding": "cp1252", "sink.type": "sqlite", "sink.table_name": "csv_cp1252", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO "faucet_pipelines" VALUES('shop::jsonl','{"source.type": "jsonl", "source.path": "in/*.jsonl", "sink.type": "sqlite", "sink.table_name": "jsonl", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO "faucet_pipelines" VALUES('shop::jsonl_gzip','{"source.type": "jsonl", "source.path": "./in/a.jsonl.gz", "sink.type": "sqlite", "sink.table_name": "jsonl_gzip", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO "faucet_pipelines" VALUES('shop::parquet','{"source.type": "parquet", "source.source.type": "local_path", "source.source.path": "./in/a.parquet", "sink.type": "sqlite", "sink.table_name": "parquet", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO "faucet_pipelines" VALUES('shop::parquet_glob','{"source.type": "parquet", "source.source.type": "glob", "source.source.pattern": "in/*.parquet", "source.columns": "[\"id\"]", "sink.type": "sqlite", "sink.table_name": "parquet_glob", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO "faucet_pipelines" VALUES('shop::datagen','{"source.type": "datagen", "source.partitions": "1", "source.seed": "7", "source.count": "8", "sink.type": "sqlite", "sink.table_name": "datagen", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO "faucet_pipelines" VALUES('shop::rest_number','{"source.type": "rest", "source.base_url": "http://<<api>>", "source.path": "/orders", "source.records_path": "$.data[*]", "source.partitions": "[{\"shop\": \"eu\"}]", "source.replication_method.type": "Incremental", "source.replication_key": "id", "sink.type": "sqlite", "sink.table_name": "rest_number", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO "faucet_pipelines" VALUES('shop::rest_time','{"source.type": "rest", "source.base_url": "http://<<api>>", "source.path": "/orders", "source.records_path": "$.data[*]", "source.replication_method.type": "Incremental", "source.replication_key": "at", "source.replication_bind.name": "since", "sink.type": "sqlite", "sink.table_name": "rest_time", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_sqlite_integer','{"source.type": "sqlite", "source.query": "SELECT * FROM orders", "source.incremental.column": "by_integer", "source.database_url": "./in/shop.db", "sink.type": "sqlite", "sink.table_name": "from_sqlite_integer", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_sqlite_text','{"source.type": "sqlite", "source.query": "SELECT * FROM orders", "source.incremental.column": "by_text", "source.database_url": "./in/shop.db", "sink.type": "sqlite", "sink.table_name": "from_sqlite_text", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_sqlite_date','{"source.type": "sqlite", "source.query": "SELECT * FROM orders", "source.incremental.column": "by_date", "source.database_url": "./in/shop.db", "sink.type": "sqlite", "sink.table_name": "from_sqlite_date", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_sqlite_timestamp','{"source.type": "sqlite", "source.query": "SELECT * FROM orders", "source.incremental.column": "by_timestamp", "source.database_url": "./in/shop.db", "sink.type": "sqlite", "sink.table_name": "from_sqlite_timestamp", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_sqlite_timestamptz','{"source.type": "sqlite", "source.query": "SELECT * FROM orders", "source.incremental.column": "by_timestamptz", "source.database_url": "./in/shop.db", "sink.type": "sqlite", "sink.table_name": "from_sqlite_timestamptz", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_sqlite_decimal','{"source.type": "sqlite", "source.query": "SELECT * FROM orders", "source.incremental.column": "by_decimal", "source.database_url": "./in/shop.db", "sink.type": "sqlite", "sink.table_name": "from_sqlite_decimal", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_sqlite_float','{"source.type": "sqlite", "source.query": "SELECT * FROM orders", "source.incremental.column": "by_float", "source.database_url": "./in/shop.db", "sink.type": "sqlite", "sink.table_name": "from_sqlite_float", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_sqlite_shards','{"source.type": "sqlite", "source.query": "SELECT * FROM orders", "source.incremental.column": "id", "source.shard.key": "by_text", "source.shard.count": "2", "source.database_url": "./in/shop.db", "sink.type": "sqlite", "sink.table_name": "from_sqlite_shards", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_duckdb_integer','{"source.type": "duckdb", "source.query": "SELECT * FROM orders", "source.incremental.column": "by_integer", "source.database": "./in/shop.duckdb", "sink.type": "sqlite", "sink.table_name": "from_duckdb_integer", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_duckdb_text','{"source.type": "duckdb", "source.query": "SELECT * FROM orders", "source.incremental.column": "by_text", "source.database": "./in/shop.duckdb", "sink.type": "sqlite", "sink.table_name": "from_duckdb_text", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_duckdb_date','{"source.type": "duckdb", "source.query": "SELECT * FROM orders", "source.incremental.column": "by_date", "source.database": "./in/shop.duckdb", "sink.type": "sqlite", "sink.table_name": "from_duckdb_date", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_duckdb_timestamp','{"source.type": "duckdb", "source.query": "SELECT * FROM orders", "source.incremental.column": "by_timestamp", "source.database": "./in/shop.duckdb", "sink.type": "sqlite", "sink.table_name": "from_duckdb_timestamp", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_duckdb_timestamptz','{"source.type": "duckdb", "source.query": "SELECT * FROM orders", "source.incremental.column": "by_timestamptz", "source.database": "./in/shop.duckdb", "sink.type": "sqlite", "sink.table_name": "from_duckdb_timestamptz", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_duckdb_decimal','{"source.type": "duckdb", "source.query": "SELECT * FROM orders", "source.incremental.column": "by_decimal", "source.database": "./in/shop.duckdb", "sink.type": "sqlite", "sink.table_name": "from_duckdb_decimal", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_duckdb_wide','{"source.type": "duckdb", "source.query": "SELECT * FROM orders", "source.incremental.column": "by_wide", "source.database": "./in/shop.duckdb", "sink.type": "sqlite", "sink.table_name": "from_duckdb_wide", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_duckdb_float','{"source.type": "duckdb", "source.query": "SELECT * FROM orders", "source.incremental.column": "by_float", "source.database": "./in/shop.duckdb", "sink.type": "sqlite", "sink.table_name": "from_duckdb_float", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_duckdb_shards','{"source.type": "duckdb", "source.query": "SELECT * FROM orders", "source.incremental.column": "id", "source.shard.key": "by_text", "source.shard.count": "2", "source.database": "./in/shop.duckdb", "sink.type": "sqlite", "sink.table_name": "from_duckdb_shards", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
CREATE TABLE faucet_positions (
            pipeline TEXT NOT NULL, partition_id TEXT NOT NULL, position_json TEXT NOT NULL,
            PRIMARY KEY (pipeline, partition_id));
INSERT INTO "faucet_positions" VALUES('shop::csv','"./in/a.csv"','{"version": 1, "inode": <<inode:in/a.csv>>, "size": 88, "modified": 1780000000123456000, "read": 48, "checksum": 2024014836, "offset": 48, "line": 9, "mid_line": false}');
INSERT INTO "faucet_positions" VALUES('shop::csv_cp1252','"<<folder>>/in/b.csv"','{"version": 1, "inode": <<inode:in/b.csv>>, "size": 46, "modified": 1780000000123456000, "read": 25, "checksum": 3715115301, "offset": 31, "line": 5, "mid_line": false}');
INSERT INTO "faucet_positions" VALUES('shop::jsonl','"in/a.jsonl"','{"version": 1, "inode": <<inode:in/a.jsonl>>, "size": 216, "modified": 1780000000123456000, "read": 108, "checksum": 2333732361, "offset": 108, "line": 4, "mid_line": false}');
INSERT INTO "faucet_positions" VALUES('shop::jsonl_gzip','"./in/a.jsonl.gz"','{"version": 1, "inode": <<inode:in/a.jsonl.gz>>, "size": 90, "modified": 1780000000123456000, "read": 45, "checksum": 281378940, "offset": 108, "line": 4, "mid_line": false}');
INSERT INTO "faucet_positions" VALUES('shop::parquet','"./in/a.parquet"','{"version": 1, "file": "359:1780000000123456000", "row": 4}');
INSERT INTO "faucet_positions" VALUES('shop::parquet_glob','"in/a.parquet"','{"version": 1, "file": "359:1780000000123456000", "row": 4}');
INSERT INTO "faucet_positions" VALUES('shop::datagen','"storefront:0"','4');
INSERT INTO "faucet_positions" VALUES('shop::rest_number','"shop=eu"','{"page": 1, "rows": 4, "key": "id", "bookmark": 4}');
INSERT INTO "faucet_positions" VALUES('shop::rest_time','"api"','{"page": 1, "rows": 4, "key": "at", "bookmark": "2026-03-04T10:00:00+02:00"}');
INSERT INTO "faucet_positions" VALUES('shop::from_sqlite_integer','"query"','{"column": "by_integer", "value": 9007199254740993}');
INSERT INTO "faucet_positions" VALUES('shop::from_sqlite_text','"query"','{"column": "by_text", "value": "o''n\u00e9"}');
INSERT INTO "faucet_positions" VALUES('shop::from_sqlite_date','"query"','{"column": "by_date", "value": "2026-03-01"}');
INSERT INTO "faucet_positions" VALUES('shop::from_sqlite_timestamp','"query"','{"column": "by_timestamp", "value": "2026-03-01 10:00:00.000003"}');
INSERT INTO "faucet_positions" VALUES('shop::from_sqlite_timestamptz','"query"','{"column": "by_timestamptz", "value": "2026-03-01 10:00:00.000003+02:00"}');
INSERT INTO "faucet_positions" VALUES('shop::from_sqlite_decimal','"query"','{"column": "by_decimal", "value": 9.1}');
INSERT INTO "faucet_positions" VALUES('shop::from_sqlite_float','"query"','{"column": "by_float", "value": 0.30000000000000004}');
INSERT INTO "faucet_positions" VALUES('shop::from_sqlite_shards','"shard-1"','{"column": "id", "shard": ["by_text", 2], "value": 4}');
INSERT INTO "faucet_positions" VALUES('shop::from_duckdb_integer','"query"','{"column": "by_integer", "value": 9007199254740993}');
INSERT INTO "faucet_positions" VALUES('shop::from_duckdb_text','"query"','{"column": "by_text", "value": "o''n\u00e9"}');
INSERT INTO "faucet_positions" VALUES('shop::from_duckdb_date','"query"','{"column": "by_date", "value": "2026-03-01"}');
INSERT INTO "faucet_positions" VALUES('shop::from_duckdb_timestamp','"query"','{"column": "by_timestamp", "value": "2026-03-01T10:00:00.000003"}');
INSERT INTO "faucet_positions" VALUES('shop::from_duckdb_timestamptz','"query"','{"column": "by_timestamptz", "value": "2026-03-01T08:00:00.000003+00:00"}');
INSERT INTO "faucet_positions" VALUES('shop::from_duckdb_decimal','"query"','{"column": "by_decimal", "value": 9.1}');
INSERT INTO "faucet_positions" VALUES('shop::from_duckdb_wide','"query"','{"column": "by_wide", "value": 1e+19}');
INSERT INTO "faucet_positions" VALUES('shop::from_duckdb_float','"query"','{"column": "by_float", "value": 0.30000000000000004}');
INSERT INTO "faucet_positions" VALUES('shop::from_duckdb_shards','"shard-0"','{"column": "id", "shard": ["by_text", 2], "value": 5}');
INSERT INTO "faucet_positions" VALUES('shop::from_duckdb_shards','"shard-1"','{"column": "id", "shard": ["by_text", 2], "value": 2}');
CREATE TABLE faucet_replays (
            pipeline TEXT NOT NULL, letter TEXT NOT NULL, at_ms BIGINT NOT NULL, error TEXT,
            PRIMARY KEY (pipeline, letter));
CREATE TABLE faucet_units (
            backfill TEXT NOT NULL, unit TEXT NOT NULL,
            start_unix DOUBLE PRECISION NOT NULL, end_unix DOUBLE PRECISION NOT NULL,
            state TEXT NOT NULL, attempts INTEGER NOT NULL,
            rows_written BIGINT, seconds DOUBLE PRECISION, error TEXT,
            successor_backfill TEXT, successor_unit TEXT,
            PRIMARY KEY (backfill, unit));
COMMIT;
