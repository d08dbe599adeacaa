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
INSERT INTO "faucet_pipelines" VALUES('shop::from_sqlite_to_sqlite','{"source.type": "sqlite", "source.query": "SELECT * FROM orders ORDER BY id", "source.database_url": "./in/shop.db", "sink.type": "sqlite", "sink.table_name": "from_sqlite_to_sqlite", "sink.database_url": "./out.db"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_sqlite_to_sqlite_upsert','{"source.type": "sqlite", "source.query": "SELECT * FROM orders ORDER BY id", "source.database_url": "./in/shop.db", "sink.type": "sqlite", "sink.table_name": "from_sqlite_to_sqlite_upsert", "sink.write_mode": "upsert", "sink.key": "[\"id\"]", "sink.database_url": "./out.db"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_sqlite_to_duckdb','{"source.type": "sqlite", "source.query": "SELECT * FROM orders ORDER BY id", "source.database_url": "./in/shop.db", "sink.type": "duckdb", "sink.table_name": "from_sqlite_to_duckdb", "sink.database": "./out.duckdb"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_sqlite_to_duckdb_upsert','{"source.type": "sqlite", "source.query": "SELECT * FROM orders ORDER BY id", "source.database_url": "./in/shop.db", "sink.type": "duckdb", "sink.table_name": "from_sqlite_to_duckdb_upsert", "sink.write_mode": "upsert", "sink.key": "[\"id\"]", "sink.database": "./out.duckdb"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_sqlite_to_parquet','{"source.type": "sqlite", "source.query": "SELECT * FROM orders ORDER BY id", "source.database_url": "./in/shop.db", "sink.type": "parquet", "sink.destination.type": "local_path", "sink.destination.path": "./from_sqlite_to_parquet/"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_sqlite_to_csv','{"source.type": "sqlite", "source.query": "SELECT * FROM orders ORDER BY id", "source.database_url": "./in/shop.db", "sink.type": "csv", "sink.path": "from_sqlite_to_csv.csv", "sink.append": "true"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_sqlite_to_jsonl','{"source.type": "sqlite", "source.query": "SELECT * FROM orders ORDER BY id", "source.database_url": "./in/shop.db", "sink.type": "jsonl", "sink.path": "from_sqlite_to_jsonl.jsonl", "sink.append": "true"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_duckdb_to_sqlite','{"source.type": "duckdb", "source.query": "SELECT * FROM orders ORDER BY id", "source.database": "./in/shop.duckdb", "sink.type": "sqlite", "sink.table_name": "from_duckdb_to_sqlite", "sink.database_url": "./out.db"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_duckdb_to_sqlite_upsert','{"source.type": "duckdb", "source.query": "SELECT * FROM orders ORDER BY id", "source.database": "./in/shop.duckdb", "sink.type": "sqlite", "sink.table_name": "from_duckdb_to_sqlite_upsert", "sink.write_mode": "upsert", "sink.key": "[\"id\"]", "sink.database_url": "./out.db"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_duckdb_to_duckdb','{"source.type": "duckdb", "source.query": "SELECT * FROM orders ORDER BY id", "source.database": "./in/shop.duckdb", "sink.type": "duckdb", "sink.table_name": "from_duckdb_to_duckdb", "sink.database": "./out.duckdb"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_duckdb_to_duckdb_upsert','{"source.type": "duckdb", "source.query": "SELECT * FROM orders ORDER BY id", "source.database": "./in/shop.duckdb", "sink.type": "duckdb", "sink.table_name": "from_duckdb_to_duckdb_upsert", "sink.write_mode": "upsert", "sink.key": "[\"id\"]", "sink.database": "./out.duckdb"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_duckdb_to_parquet','{"source.type": "duckdb", "source.query": "SELECT * FROM orders ORDER BY id", "source.database": "./in/shop.duckdb", "sink.type": "parquet", "sink.destination.type": "local_path", "sink.destination.path": "./from_duckdb_to_parquet/"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_duckdb_to_csv','{"source.type": "duckdb", "source.query": "SELECT * FROM orders ORDER BY id", "source.database": "./in/shop.duckdb", "sink.type": "csv", "sink.path": "from_duckdb_to_csv.csv", "sink.append": "true"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_duckdb_to_jsonl','{"source.type": "duckdb", "source.query": "SELECT * FROM orders ORDER BY id", "source.database": "./in/shop.duckdb", "sink.type": "jsonl", "sink.path": "from_duckdb_to_jsonl.jsonl", "sink.append": "true"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_parquet_to_sqlite','{"source.type": "parquet", "source.source.type": "local_path", "source.source.path": "in/a.parquet", "sink.type": "sqlite", "sink.table_name": "from_parquet_to_sqlite", "sink.database_url": "./out.db"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_parquet_to_sqlite_upsert','{"source.type": "parquet", "source.source.type": "local_path", "source.source.path": "in/a.parquet", "sink.type": "sqlite", "sink.table_name": "from_parquet_to_sqlite_upsert", "sink.write_mode": "upsert", "sink.key": "[\"id\"]", "sink.database_url": "./out.db"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_parquet_to_duckdb','{"source.type": "parquet", "source.source.type": "local_path", "source.source.path": "in/a.parquet", "sink.type": "duckdb", "sink.table_name": "from_parquet_to_duckdb", "sink.database": "./out.duckdb"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_parquet_to_duckdb_upsert','{"source.type": "parquet", "source.source.type": "local_path", "source.source.path": "in/a.parquet", "sink.type": "duckdb", "sink.table_name": "from_parquet_to_duckdb_upsert", "sink.write_mode": "upsert", "sink.key": "[\"id\"]", "sink.database": "./out.duckdb"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_parquet_to_parquet','{"source.type": "parquet", "source.source.type": "local_path", "source.source.path": "in/a.parquet", "sink.type": "parquet", "sink.destination.type": "local_path", "sink.destination.path": "./from_parquet_to_parquet/"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_parquet_to_csv','{"source.type": "parquet", "source.source.type": "local_path", "source.source.path": "in/a.parquet", "sink.type": "csv", "sink.path": "from_parquet_to_csv.csv", "sink.append": "true"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_parquet_to_jsonl','{"source.type": "parquet", "source.source.type": "local_path", "source.source.path": "in/a.parquet", "sink.type": "jsonl", "sink.path": "from_parquet_to_jsonl.jsonl", "sink.append": "true"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_jsonl_to_sqlite','{"source.type": "jsonl", "source.path": "in/a.jsonl", "sink.type": "sqlite", "sink.table_name": "from_jsonl_to_sqlite", "sink.database_url": "./out.db"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_jsonl_to_sqlite_upsert','{"source.type": "jsonl", "source.path": "in/a.jsonl", "sink.type": "sqlite", "sink.table_name": "from_jsonl_to_sqlite_upsert", "sink.write_mode": "upsert", "sink.key": "[\"id\"]", "sink.database_url": "./out.db"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_jsonl_to_duckdb','{"source.type": "jsonl", "source.path": "in/a.jsonl", "sink.type": "duckdb", "sink.table_name": "from_jsonl_to_duckdb", "sink.database": "./out.duckdb"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_jsonl_to_duckdb_upsert','{"source.type": "jsonl", "source.path": "in/a.jsonl", "sink.type": "duckdb", "sink.table_name": "from_jsonl_to_duckdb_upsert", "sink.write_mode": "upsert", "sink.key": "[\"id\"]", "sink.database": "./out.duckdb"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_jsonl_to_parquet','{"source.type": "jsonl", "source.path": "in/a.jsonl", "sink.type": "parquet", "sink.destination.type": "local_path", "sink.destination.path": "./from_jsonl_to_parquet/"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_jsonl_to_csv','{"source.type": "jsonl", "source.path": "in/a.jsonl", "sink.type": "csv", "sink.path": "from_jsonl_to_csv.csv", "sink.append": "true"}');
INSERT INTO "faucet_pipelines" VALUES('shop::from_jsonl_to_jsonl','{"source.type": "jsonl", "source.path": "in/a.jsonl", "sink.type": "jsonl", "sink.path": "from_jsonl_to_jsonl.jsonl", "sink.append": "true"}');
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
