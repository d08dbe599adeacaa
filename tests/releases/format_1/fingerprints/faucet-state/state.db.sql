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
INSERT INTO "faucet_pipelines" VALUES('shop::sqlite','{"source.type": "sqlite", "source.query": "${file:in/query.txt} (digest 877935)", "source.incremental.column": "id", "source.shard.key": "id", "source.shard.count": "2", "source.database_url": "./in/shop.db", "sink.type": "sqlite", "sink.table_name": "Merged", "sink.write_mode": "upsert", "sink.key": "[\"id\"]", "sink.delete_marker.field": "op", "sink.delete_marker.values": "[\"d\"]", "sink.version_column": "seq", "sink.database_url": "./out.db"}');
INSERT INTO "faucet_pipelines" VALUES('shop::duckdb','{"source.type": "duckdb", "source.query": "${file:in/query.txt} (digest 877935)", "source.incremental.column": "id", "source.shard.key": "id", "source.shard.count": "2", "source.database": "./in/shop.duckdb", "sink.type": "duckdb", "sink.table_name": "Merged", "sink.write_mode": "upsert", "sink.key": "[\"id\"]", "sink.delete_marker.field": "op", "sink.delete_marker.values": "[\"d\"]", "sink.version_column": "seq", "sink.database": "./out.duckdb"}');
INSERT INTO "faucet_pipelines" VALUES('shop::postgres','{"source.type": "postgres", "source.query": "${file:in/query.txt} (digest 877935)", "source.incremental.column": "id", "source.shard.key": "id", "source.shard.count": "2", "source.connection_url": "postgresql://faucet@<<postgres>>", "sink.type": "postgres", "sink.table_name": "Merged", "sink.write_mode": "upsert", "sink.key": "[\"id\"]", "sink.delete_marker.field": "op", "sink.delete_marker.values": "[\"d\"]", "sink.version_column": "seq", "sink.connection_url": "postgresql://faucet@<<postgres>>"}');
INSERT INTO "faucet_pipelines" VALUES('shop::params','{"source.type": "postgres", "source.query": "SELECT * FROM orders WHERE id < $1", "source.incremental.column": "id", "source.connection_url": "postgresql://faucet@<<postgres>>", "source.params": "[5]", "sink.type": "postgres", "sink.table_name": "whole", "sink.column_mapping.json.column": "body", "sink.connection_url": "postgresql://faucet@<<postgres>>"}');
INSERT INTO "faucet_pipelines" VALUES('shop::transformed','{"source.type": "sqlite", "source.query": "${file:in/query.txt} (digest 877935)", "source.incremental.column": "id", "source.shard.key": "id", "source.shard.count": "2", "source.database_url": "./in/shop.db", "sink.type": "csv", "sink.path": "o.csv.gz", "sink.delimiter": "\t", "sink.write_headers": "false", "sink.spreadsheet_safe": "true", "transforms[0].type": "flatten", "transforms[0].separator": "_", "transforms[1].type": "keys_case", "transforms[1].mode": "snake", "transforms[2].type": "set", "transforms[2].values": "{\"loaded\": \"night\"}", "transforms[3].type": "cast", "transforms[3].fields": "{\"id\": {\"decimal\": null, \"format\": null, \"thousands\": null, \"timezone\": null, \"type\": \"int\"}}", "transforms[3].on_error": "null", "transforms[4].type": "hash", "transforms[4].fields": "[\"op\"]", "transforms[4].algorithm": "blake3", "transforms[5].type": "redact", "transforms[5].fields": "[\"op\"]", "transforms[6].type": "rename_field", "transforms[6].fields": "{\"op\": \"kind\"}", "transforms[7].type": "select", "transforms[7].fields": "[\"id\", \"kind\", \"loaded\"]", "transforms[8].type": "sql", "transforms[8].query": "SELECT * FROM batch"}');
INSERT INTO "faucet_pipelines" VALUES('shop::parts','{"source.type": "duckdb", "source.query": "${file:in/query.txt} (digest 877935)", "source.incremental.column": "id", "source.shard.key": "id", "source.shard.count": "2", "source.database": "./in/shop.duckdb", "sink.type": "parquet", "sink.destination.type": "local_path", "sink.destination.path": "o/"}');
INSERT INTO "faucet_pipelines" VALUES('shop::api','{"source.type": "rest", "source.base_url": "http://<<api>>/v1", "source.method": "POST", "source.body": "{\"all\": true}", "source.records_path": "$.data[*]", "source.pagination.type": "Cursor", "source.pagination.next_token_path": "$.next", "source.pagination.param_name": "after", "source.replication_method.type": "Incremental", "source.replication_key": "id", "sink.type": "http", "sink.url": "http://<<api>>/in", "sink.method": "PUT"}');
CREATE TABLE faucet_positions (
            pipeline TEXT NOT NULL, partition_id TEXT NOT NULL, position_json TEXT NOT NULL,
            PRIMARY KEY (pipeline, partition_id));
INSERT INTO "faucet_positions" VALUES('shop::sqlite','"shard-1"','{"column": "id", "shard": ["id", 2], "value": 1}');
INSERT INTO "faucet_positions" VALUES('shop::duckdb','"shard-0"','{"column": "id", "shard": ["id", 2], "value": 1}');
INSERT INTO "faucet_positions" VALUES('shop::postgres','"shard-1"','{"column": "id", "shard": ["id", 2], "value": 1}');
INSERT INTO "faucet_positions" VALUES('shop::params','"query"','{"column": "id", "value": 1}');
INSERT INTO "faucet_positions" VALUES('shop::transformed','"shard-1"','{"column": "id", "shard": ["id", 2], "value": 1}');
INSERT INTO "faucet_positions" VALUES('shop::parts','"shard-0"','{"column": "id", "shard": ["id", 2], "value": 1}');
INSERT INTO "faucet_positions" VALUES('shop::api','"api"','{"page": 1, "rows": 1, "key": "id", "bookmark": 1}');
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
