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
INSERT INTO "faucet_pipelines" VALUES('shop::from_postgres_to_sqlite','{"source.type": "postgres", "source.query": "SELECT * FROM orders ORDER BY id", "source.connection_url": "postgresql://faucet@<<postgres>>", "sink.type": "sqlite", "sink.table_name": "from_postgres_to_sqlite", "sink.database_url": "./out.db"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_postgres_to_sqlite_upsert','{"source.type": "postgres", "source.query": "SELECT * FROM orders ORDER BY id", "source.connection_url": "postgresql://faucet@<<postgres>>", "sink.type": "sqlite", "sink.table_name": "from_postgres_to_sqlite_upsert", "sink.write_mode": "upsert", "sink.key": "[\"id\"]", "sink.database_url": "./out.db"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_postgres_to_duckdb','{"source.type": "postgres", "source.query": "SELECT * FROM orders ORDER BY id", "source.connection_url": "postgresql://faucet@<<postgres>>", "sink.type": "duckdb", "sink.table_name": "from_postgres_to_duckdb", "sink.database": "./out.duckdb"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_postgres_to_duckdb_upsert','{"source.type": "postgres", "source.query": "SELECT * FROM orders ORDER BY id", "source.connection_url": "postgresql://faucet@<<postgres>>", "sink.type": "duckdb", "sink.table_name": "from_postgres_to_duckdb_upsert", "sink.write_mode": "upsert", "sink.key": "[\"id\"]", "sink.database": "./out.duckdb"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_postgres_to_postgres','{"source.type": "postgres", "source.query": "SELECT * FROM orders ORDER BY id", "source.connection_url": "postgresql://faucet@<<postgres>>", "sink.type": "postgres", "sink.table_name": "from_postgres_to_postgres", "sink.connection_url": "postgresql://faucet@<<postgres>>"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_postgres_to_postgres_upsert','{"source.type": "postgres", "source.query": "SELECT * FROM orders ORDER BY id", "source.connection_url": "postgresql://faucet@<<postgres>>", "sink.type": "postgres", "sink.table_name": "from_postgres_to_postgres_upsert", "sink.write_mode": "upsert", "sink.key": "[\"id\"]", "sink.connection_url": "postgresql://faucet@<<postgres>>"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_postgres_to_parquet','{"source.type": "postgres", "source.query": "SELECT * FROM orders ORDER BY id", "source.connection_url": "postgresql://faucet@<<postgres>>", "sink.type": "parquet", "sink.destination.type": "local_path", "sink.destination.path": "./from_postgres_to_parquet/"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_postgres_to_csv','{"source.type": "postgres", "source.query": "SELECT * FROM orders ORDER BY id", "source.connection_url": "postgresql://faucet@<<postgres>>", "sink.type": "csv", "sink.path": "from_postgres_to_csv.csv", "sink.append": "true"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_postgres_to_jsonl','{"source.type": "postgres", "source.query": "SELECT * FROM orders ORDER BY id", "source.connection_url": "postgresql://faucet@<<postgres>>", "sink.type": "jsonl", "sink.path": "from_postgres_to_jsonl.jsonl", "sink.append": "true"}');
CREATE TABLE faucet_positions (
            pipeline TEXT NOT NULL, partition_id TEXT NOT NULL, position_json TEXT NOT NULL,
            PRIMARY KEY (pipeline, partition_id));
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
