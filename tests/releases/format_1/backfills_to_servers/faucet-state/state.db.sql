BEGIN TRANSACTION;
CREATE TABLE faucet_backfills (
            id TEXT PRIMARY KEY, pipeline TEXT NOT NULL, destination TEXT NOT NULL,
            range_start TEXT NOT NULL, range_end TEXT NOT NULL, window_size TEXT, timezone TEXT NOT NULL,
            concurrency BIGINT NOT NULL, planned INTEGER NOT NULL, descriptor TEXT NOT NULL,
            fingerprint TEXT NOT NULL, launched_at DOUBLE PRECISION NOT NULL,
            request_json TEXT NOT NULL, gaps_json TEXT NOT NULL, displaced INTEGER NOT NULL DEFAULT 0);
INSERT INTO "faucet_backfills" VALUES('76b14274d77a4f63','shop::row-0','postgres <<postgres>> public.orders','2026-03-01T00:00:00+01:00','2026-03-05T00:00:00+01:00','1d','Europe/Paris',1,4,'time|2026-03-01T00:00:00+01:00|2026-03-05T00:00:00+01:00|1d|row-0','{"source.type": "rest", "source.base_url": "http://<<api>>", "source.query_params": "{\"day\": \"${backfill.start_date}\"}", "sink.type": "postgres", "sink.table_name": "orders", "sink.connection_url": "postgresql://faucet@<<postgres>>", "sink.schema": "public"}',1.79870799489556694025e+09,'{"start": "2026-03-01", "end": "2026-03-05", "fill_gaps": false, "allow_changed": false}','[]',0);
INSERT INTO "faucet_backfills" VALUES('8e993c1e1ba0ead3','shop::row-0','s3 <<s3_bucket>>/s3/ at <<s3>>','2026-03-01T00:00:00+01:00','2026-03-05T00:00:00+01:00','1d','Europe/Paris',1,4,'time|2026-03-01T00:00:00+01:00|2026-03-05T00:00:00+01:00|1d|row-0','{"source.type": "rest", "source.base_url": "http://<<api>>", "source.query_params": "{\"day\": \"${backfill.start_date}\"}", "sink.type": "s3", "sink.bucket": "<<s3_bucket>>", "sink.prefix": "s3/", "sink.region": "us-east-1", "sink.endpoint_url": "http://<<s3>>"}',1.79870800548411536212e+09,'{"start": "2026-03-01", "end": "2026-03-05", "fill_gaps": false, "allow_changed": false, "into": "s3"}','[]',0);
INSERT INTO "faucet_backfills" VALUES('a9d6e2dae54afc8d','shop::row-0','parquet s3://<<s3_bucket>>/p/ at <<s3>>','2026-03-01T00:00:00+01:00','2026-03-05T00:00:00+01:00','1d','Europe/Paris',1,4,'time|2026-03-01T00:00:00+01:00|2026-03-05T00:00:00+01:00|1d|row-0','{"source.type": "rest", "source.base_url": "http://<<api>>", "source.query_params": "{\"day\": \"${backfill.start_date}\"}", "sink.type": "parquet", "sink.destination.type": "s3", "sink.destination.bucket": "<<s3_bucket>>", "sink.destination.region": "us-east-1", "sink.destination.endpoint_url": "http://<<s3>>", "sink.destination.prefix": "p/"}',1.79870801880974459652e+09,'{"start": "2026-03-01", "end": "2026-03-05", "fill_gaps": false, "allow_changed": false, "into": "parquet_s3"}','[]',0);
INSERT INTO "faucet_backfills" VALUES('808851cd0687c635','shop::row-0','kafka <<kafka>> orders','2026-03-01T00:00:00+01:00','2026-03-05T00:00:00+01:00','1d','Europe/Paris',1,4,'time|2026-03-01T00:00:00+01:00|2026-03-05T00:00:00+01:00|1d|row-0','{"source.type": "rest", "source.base_url": "http://<<api>>", "source.query_params": "{\"day\": \"${backfill.start_date}\"}", "sink.type": "kafka", "sink.topic.name": "orders", "sink.topic.type": "fixed"}',1.79870802779095673561e+09,'{"start": "2026-03-01", "end": "2026-03-05", "fill_gaps": false, "allow_changed": false, "into": "kafka"}','[]',0);
INSERT INTO "faucet_backfills" VALUES('186de1e7e907ce6e','shop::row-0','clickhouse <<clickhouse>> releases.orders','2026-03-01T00:00:00+01:00','2026-03-05T00:00:00+01:00','1d','Europe/Paris',1,4,'time|2026-03-01T00:00:00+01:00|2026-03-05T00:00:00+01:00|1d|row-0','{"source.type": "rest", "source.base_url": "http://<<api>>", "source.query_params": "{\"day\": \"${backfill.start_date}\"}", "sink.type": "clickhouse", "sink.table": "orders", "sink.url": "http://<<clickhouse>>", "sink.database": "releases"}',1.79870803527517175669e+09,'{"start": "2026-03-01", "end": "2026-03-05", "fill_gaps": false, "allow_changed": false, "into": "clickhouse"}','[]',0);
CREATE TABLE faucet_format (version INTEGER NOT NULL);
INSERT INTO "faucet_format" VALUES(1);
CREATE TABLE faucet_pipelines (pipeline TEXT PRIMARY KEY, fingerprint TEXT NOT NULL);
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
INSERT INTO "faucet_units" VALUES('76b14274d77a4f63','20260228T230000Z',1772319600.0,1772406000.0,'done',1,1,6.64927443000124185346e-01,NULL,NULL,NULL);
INSERT INTO "faucet_units" VALUES('76b14274d77a4f63','20260301T230000Z',1772406000.0,1772492400.0,'failed',1,0,8.18117859998892527073e-02,'partition api stalled at its start: GET <<api>> answered 400 Bad Request: {}; check the address, the method and the parameters',NULL,NULL);
INSERT INTO "faucet_units" VALUES('76b14274d77a4f63','20260302T230000Z',1772492400.0,1772578800.0,'running',1,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "faucet_units" VALUES('8e993c1e1ba0ead3','20260228T230000Z',1772319600.0,1772406000.0,'done',1,1,2.13304203799998504109e+00,NULL,NULL,NULL);
INSERT INTO "faucet_units" VALUES('8e993c1e1ba0ead3','20260301T230000Z',1772406000.0,1772492400.0,'failed',1,0,1.06654688000162423122e-01,'partition api stalled at its start: GET <<api>> answered 400 Bad Request: {}; check the address, the method and the parameters',NULL,NULL);
INSERT INTO "faucet_units" VALUES('8e993c1e1ba0ead3','20260302T230000Z',1772492400.0,1772578800.0,'running',1,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "faucet_units" VALUES('a9d6e2dae54afc8d','20260228T230000Z',1772319600.0,1772406000.0,'done',1,1,5.23573866999868187122e-01,NULL,NULL,NULL);
INSERT INTO "faucet_units" VALUES('a9d6e2dae54afc8d','20260301T230000Z',1772406000.0,1772492400.0,'failed',1,0,5.05255140005829161964e-02,'partition api stalled at its start: GET <<api>> answered 400 Bad Request: {}; check the address, the method and the parameters',NULL,NULL);
INSERT INTO "faucet_units" VALUES('a9d6e2dae54afc8d','20260302T230000Z',1772492400.0,1772578800.0,'running',1,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "faucet_units" VALUES('808851cd0687c635','20260228T230000Z',1772319600.0,1772406000.0,'done',1,1,7.33238296999843441881e-01,NULL,NULL,NULL);
INSERT INTO "faucet_units" VALUES('808851cd0687c635','20260301T230000Z',1772406000.0,1772492400.0,'failed',1,0,0.0396962650002024,'partition api stalled at its start: GET <<api>> answered 400 Bad Request: {}; check the address, the method and the parameters',NULL,NULL);
INSERT INTO "faucet_units" VALUES('808851cd0687c635','20260302T230000Z',1772492400.0,1772578800.0,'running',1,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "faucet_units" VALUES('186de1e7e907ce6e','20260228T230000Z',1772319600.0,1772406000.0,'done',1,1,1.04176321099930646596e+00,NULL,NULL,NULL);
INSERT INTO "faucet_units" VALUES('186de1e7e907ce6e','20260301T230000Z',1772406000.0,1772492400.0,'failed',1,0,4.68740174999766168184e-01,'partition api stalled at its start: GET <<api>> answered 400 Bad Request: {}; check the address, the method and the parameters',NULL,NULL);
INSERT INTO "faucet_units" VALUES('186de1e7e907ce6e','20260302T230000Z',1772492400.0,1772578800.0,'running',1,NULL,NULL,NULL,NULL,NULL);
COMMIT;
