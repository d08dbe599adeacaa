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
INSERT INTO "faucet_pipelines" VALUES('shop::from_postgres_integer','{"source.type": "postgres", "source.query": "SELECT * FROM orders", "source.incremental.column": "by_integer", "source.connection_url": "postgresql://faucet@<<postgres>>", "sink.type": "sqlite", "sink.table_name": "from_postgres_integer", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_postgres_text','{"source.type": "postgres", "source.query": "SELECT * FROM orders", "source.incremental.column": "by_text", "source.connection_url": "postgresql://faucet@<<postgres>>", "sink.type": "sqlite", "sink.table_name": "from_postgres_text", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_postgres_date','{"source.type": "postgres", "source.query": "SELECT * FROM orders", "source.incremental.column": "by_date", "source.connection_url": "postgresql://faucet@<<postgres>>", "sink.type": "sqlite", "sink.table_name": "from_postgres_date", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_postgres_timestamp','{"source.type": "postgres", "source.query": "SELECT * FROM orders", "source.incremental.column": "by_timestamp", "source.connection_url": "postgresql://faucet@<<postgres>>", "sink.type": "sqlite", "sink.table_name": "from_postgres_timestamp", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_postgres_timestamptz','{"source.type": "postgres", "source.query": "SELECT * FROM orders", "source.incremental.column": "by_timestamptz", "source.connection_url": "postgresql://faucet@<<postgres>>", "sink.type": "sqlite", "sink.table_name": "from_postgres_timestamptz", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_postgres_decimal','{"source.type": "postgres", "source.query": "SELECT * FROM orders", "source.incremental.column": "by_decimal", "source.connection_url": "postgresql://faucet@<<postgres>>", "sink.type": "sqlite", "sink.table_name": "from_postgres_decimal", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_postgres_wide','{"source.type": "postgres", "source.query": "SELECT * FROM orders", "source.incremental.column": "by_wide", "source.connection_url": "postgresql://faucet@<<postgres>>", "sink.type": "sqlite", "sink.table_name": "from_postgres_wide", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_postgres_float','{"source.type": "postgres", "source.query": "SELECT * FROM orders", "source.incremental.column": "by_float", "source.connection_url": "postgresql://faucet@<<postgres>>", "sink.type": "sqlite", "sink.table_name": "from_postgres_float", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_postgres_shards','{"source.type": "postgres", "source.query": "SELECT * FROM orders", "source.incremental.column": "id", "source.shard.key": "by_text", "source.shard.count": "2", "source.connection_url": "postgresql://faucet@<<postgres>>", "sink.type": "sqlite", "sink.table_name": "from_postgres_shards", "sink.column_mapping.json": "{}", "sink.database_url": "./out.db"}');
CREATE TABLE faucet_positions (
            pipeline TEXT NOT NULL, partition_id TEXT NOT NULL, position_json TEXT NOT NULL,
            PRIMARY KEY (pipeline, partition_id));
INSERT INTO "faucet_positions" VALUES('shop::from_postgres_integer','"query"','{"column": "by_integer", "value": 9007199254740993}');
INSERT INTO "faucet_positions" VALUES('shop::from_postgres_text','"query"','{"column": "by_text", "value": "o''n\u00e9"}');
INSERT INTO "faucet_positions" VALUES('shop::from_postgres_date','"query"','{"column": "by_date", "value": "2026-03-01"}');
INSERT INTO "faucet_positions" VALUES('shop::from_postgres_timestamp','"query"','{"column": "by_timestamp", "value": "2026-03-01 10:00:00.000003"}');
INSERT INTO "faucet_positions" VALUES('shop::from_postgres_timestamptz','"query"','{"column": "by_timestamptz", "value": "2026-03-01 08:00:00.000003+00"}');
INSERT INTO "faucet_positions" VALUES('shop::from_postgres_decimal','"query"','{"column": "by_decimal", "value": "9.10"}');
INSERT INTO "faucet_positions" VALUES('shop::from_postgres_wide','"query"','{"column": "by_wide", "value": "10000000000000000000.20"}');
INSERT INTO "faucet_positions" VALUES('shop::from_postgres_float','"query"','{"column": "by_float", "value": "0.30000000000000004"}');
INSERT INTO "faucet_positions" VALUES('shop::from_postgres_shards','"shard-0"','{"column": "id", "shard": ["by_text", 2], "value": 8}');
INSERT INTO "faucet_positions" VALUES('shop::from_postgres_shards','"shard-1"','{"column": "id", "shard": ["by_text", 2], "value": 2}');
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
