BEGIN TRANSACTION;
CREATE TABLE faucet_backfills (
            id TEXT PRIMARY KEY, pipeline TEXT NOT NULL, destination TEXT NOT NULL,
            range_start TEXT NOT NULL, range_end TEXT NOT NULL, window_size TEXT, timezone TEXT NOT NULL,
            concurrency BIGINT NOT NULL, planned INTEGER NOT NULL, descriptor TEXT NOT NULL,
            fingerprint TEXT NOT NULL, launched_at DOUBLE PRECISION NOT NULL,
            request_json TEXT NOT NULL, gaps_json TEXT NOT NULL, displaced INTEGER NOT NULL DEFAULT 0);
INSERT INTO "faucet_backfills" VALUES('0fa8f3fc545f8449','shop::row-0','sqlite out.db orders','2026-03-01T00:00:00+01:00','2026-03-05T00:00:00+01:00','1d','Europe/Paris',1,4,'time|2026-03-01T00:00:00+01:00|2026-03-05T00:00:00+01:00|1d|row-0','{"source.type": "rest", "source.base_url": "http://<<api>>", "source.query_params": "{\"day\": \"${backfill.start_date}\"}", "sink.type": "sqlite", "sink.table_name": "orders", "sink.database_url": "./out.db"}',1.79870821264092850683e+09,'{"start": "2026-03-01", "end": "2026-03-05", "fill_gaps": false, "allow_changed": false}','[]',0);
CREATE TABLE faucet_format (version INTEGER NOT NULL);
INSERT INTO "faucet_format" VALUES(1);
CREATE TABLE faucet_pipelines (pipeline TEXT PRIMARY KEY, fingerprint TEXT NOT NULL);
INSERT INTO "faucet_pipelines" VALUES('shop::row-0','{"source.type": "jsonl", "source.path": "in/a.jsonl", "sink.type": "stdout"}');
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
INSERT INTO "faucet_units" VALUES('0fa8f3fc545f8449','20260228T230000Z',1772319600.0,1772406000.0,'done',1,1,5.95654203999401943292e-01,NULL,NULL,NULL);
INSERT INTO "faucet_units" VALUES('0fa8f3fc545f8449','20260301T230000Z',1772406000.0,1772492400.0,'done',2,1,3.68520664999778091441e-01,NULL,NULL,NULL);
INSERT INTO "faucet_units" VALUES('0fa8f3fc545f8449','20260302T230000Z',1772492400.0,1772578800.0,'done',2,1,0.0656938470001478,NULL,NULL,NULL);
INSERT INTO "faucet_units" VALUES('0fa8f3fc545f8449','20260303T230000Z',1772578800.0,1772665200.0,'done',1,1,4.93332440000813221558e-02,NULL,NULL,NULL);
COMMIT;
