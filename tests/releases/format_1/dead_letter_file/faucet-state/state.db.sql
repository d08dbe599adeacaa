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
INSERT INTO "faucet_pipelines" VALUES('shop::typed','{"source.type": "parquet", "source.source.type": "local_path", "source.source.path": "in/a.parquet", "sink.type": "sqlite", "sink.table_name": "typed", "sink.database_url": "./out.db"}');
INSERT INTO "faucet_pipelines" VALUES('shop::lines','{"source.type": "jsonl", "source.path": "in/a.jsonl", "sink.type": "sqlite", "sink.table_name": "lines", "sink.database_url": "./out.db", "transforms[0].type": "cast", "transforms[0].fields": "{\"id\": \"int\"}"}');
INSERT INTO "faucet_pipelines" VALUES('shop::cells','{"source.type": "csv", "source.path": "in/a.csv", "sink.type": "sqlite", "sink.table_name": "cells", "sink.database_url": "./out.db"}');
CREATE TABLE faucet_positions (
            pipeline TEXT NOT NULL, partition_id TEXT NOT NULL, position_json TEXT NOT NULL,
            PRIMARY KEY (pipeline, partition_id));
CREATE TABLE faucet_replays (
            pipeline TEXT NOT NULL, letter TEXT NOT NULL, at_ms BIGINT NOT NULL, error TEXT,
            PRIMARY KEY (pipeline, letter));
INSERT INTO "faucet_replays" VALUES('shop::typed','e4a479c3e86b97ff',1798708321104,NULL);
INSERT INTO "faucet_replays" VALUES('shop::cells','beea6af003e67b5e',1798708327389,'it still cannot be decoded: 3 cells, but line 1 has 2; mend the row, or set `flexible: true` (or `skip_rows`, if that line is a title)');
CREATE TABLE faucet_units (
            backfill TEXT NOT NULL, unit TEXT NOT NULL,
            start_unix DOUBLE PRECISION NOT NULL, end_unix DOUBLE PRECISION NOT NULL,
            state TEXT NOT NULL, attempts INTEGER NOT NULL,
            rows_written BIGINT, seconds DOUBLE PRECISION, error TEXT,
            successor_backfill TEXT, successor_unit TEXT,
            PRIMARY KEY (backfill, unit));
COMMIT;
