BEGIN TRANSACTION;
CREATE TABLE faucet_backfills (
            id TEXT PRIMARY KEY, pipeline TEXT NOT NULL, destination TEXT NOT NULL,
            range_start TEXT NOT NULL, range_end TEXT NOT NULL, window_size TEXT, timezone TEXT NOT NULL,
            concurrency BIGINT NOT NULL, planned INTEGER NOT NULL, descriptor TEXT NOT NULL,
            fingerprint TEXT NOT NULL, launched_at DOUBLE PRECISION NOT NULL,
            request_json TEXT NOT NULL, gaps_json TEXT NOT NULL, displaced INTEGER NOT NULL DEFAULT 0);
INSERT INTO "faucet_backfills" VALUES('0fa8f3fc545f8449','shop::row-0','sqlite out.db orders','2026-03-01T00:00:00+01:00','2026-03-05T00:00:00+01:00','1d','Europe/Paris',1,4,'time|2026-03-01T00:00:00+01:00|2026-03-05T00:00:00+01:00|1d|row-0','{"source.type": "rest", "source.base_url": "http://<<api>>", "source.query_params": "{\"day\": \"${backfill.start_date}\"}", "sink.type": "sqlite", "sink.table_name": "orders", "sink.database_url": "./out.db"}',1.7987079690610575676e+09,'{"start": "2026-03-01", "end": "2026-03-05", "fill_gaps": false, "allow_changed": false}','[]',0);
INSERT INTO "faucet_backfills" VALUES('0ab8540b813c0dfa','shop::row-0','duckdb out.duckdb main.orders','2026-03-01T00:00:00+01:00','2026-03-05T00:00:00+01:00','1d','Europe/Paris',1,4,'time|2026-03-01T00:00:00+01:00|2026-03-05T00:00:00+01:00|1d|row-0','{"source.type": "rest", "source.base_url": "http://<<api>>", "source.query_params": "{\"day\": \"${backfill.start_date}\"}", "sink.type": "duckdb", "sink.table_name": "main.orders", "sink.write_mode": "upsert", "sink.key": "[\"id\"]", "sink.database": "./out.duckdb"}',1.79870798177915692324e+09,'{"start": "2026-03-01", "end": "2026-03-05", "fill_gaps": false, "allow_changed": false, "into": "duckdb"}','[]',0);
INSERT INTO "faucet_backfills" VALUES('4ad791faf88d2ee0','shop::row-0','parquet ./parquet/','2026-03-01T00:00:00+01:00','2026-03-05T00:00:00+01:00','1d','Europe/Paris',1,4,'time|2026-03-01T00:00:00+01:00|2026-03-05T00:00:00+01:00|1d|row-0','{"source.type": "rest", "source.base_url": "http://<<api>>", "source.query_params": "{\"day\": \"${backfill.start_date}\"}", "sink.type": "parquet", "sink.destination.type": "local_path", "sink.destination.path": "./parquet/"}',1.79870798934964323039e+09,'{"start": "2026-03-01", "end": "2026-03-05", "fill_gaps": false, "allow_changed": false, "into": "parquet"}','[]',0);
INSERT INTO "faucet_backfills" VALUES('5f6d2694f5829a8f','shop::row-0','csv ./csv/${backfill.unit}.csv','2026-03-01T00:00:00+01:00','2026-03-05T00:00:00+01:00','1d','Europe/Paris',1,4,'time|2026-03-01T00:00:00+01:00|2026-03-05T00:00:00+01:00|1d|row-0','{"source.type": "rest", "source.base_url": "http://<<api>>", "source.query_params": "{\"day\": \"${backfill.start_date}\"}", "sink.type": "csv", "sink.path": "./csv/${backfill.unit}.csv", "sink.delimiter": ";"}',1.79870800262174224855e+09,'{"start": "2026-03-01", "end": "2026-03-05", "fill_gaps": false, "allow_changed": false, "into": "csv"}','[]',0);
INSERT INTO "faucet_backfills" VALUES('115c55a2fd02e95f','shop::row-0','jsonl jsonl/all.jsonl','2026-03-01T00:00:00+01:00','2026-03-05T00:00:00+01:00','1d','Europe/Paris',1,4,'time|2026-03-01T00:00:00+01:00|2026-03-05T00:00:00+01:00|1d|row-0','{"source.type": "rest", "source.base_url": "http://<<api>>", "source.query_params": "{\"day\": \"${backfill.start_date}\"}", "sink.type": "jsonl", "sink.path": "jsonl/all.jsonl", "sink.append": "true"}',1.79870801464187335966e+09,'{"start": "2026-03-01", "end": "2026-03-05", "fill_gaps": false, "allow_changed": false, "into": "jsonl"}','[]',0);
INSERT INTO "faucet_backfills" VALUES('f313d47a7ff6fc88','shop::row-0','stdout','2026-03-01T00:00:00+01:00','2026-03-05T00:00:00+01:00','1d','Europe/Paris',1,4,'time|2026-03-01T00:00:00+01:00|2026-03-05T00:00:00+01:00|1d|row-0','{"source.type": "rest", "source.base_url": "http://<<api>>", "source.query_params": "{\"day\": \"${backfill.start_date}\"}", "sink.type": "stdout"}',1.79870802322908806799e+09,'{"start": "2026-03-01", "end": "2026-03-05", "fill_gaps": false, "allow_changed": false, "into": "stdout"}','[]',0);
INSERT INTO "faucet_backfills" VALUES('d3ccd1f7e46a2c7e','shop::row-0','http <<api>>/in','2026-03-01T00:00:00+01:00','2026-03-05T00:00:00+01:00','1d','Europe/Paris',1,4,'time|2026-03-01T00:00:00+01:00|2026-03-05T00:00:00+01:00|1d|row-0','{"source.type": "rest", "source.base_url": "http://<<api>>", "source.query_params": "{\"day\": \"${backfill.start_date}\"}", "sink.type": "http", "sink.url": "http://<<api>>/in?v=1"}',1.79870803131515765186e+09,'{"start": "2026-03-01", "end": "2026-03-05", "fill_gaps": false, "allow_changed": false, "into": "http"}','[]',0);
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
INSERT INTO "faucet_units" VALUES('0fa8f3fc545f8449','20260228T230000Z',1772319600.0,1772406000.0,'done',1,1,1.75212141999963932903e+00,NULL,NULL,NULL);
INSERT INTO "faucet_units" VALUES('0fa8f3fc545f8449','20260301T230000Z',1772406000.0,1772492400.0,'failed',1,0,3.68732840006487094797e-02,'partition api stalled at its start: GET <<api>> answered 400 Bad Request: {}; check the address, the method and the parameters',NULL,NULL);
INSERT INTO "faucet_units" VALUES('0fa8f3fc545f8449','20260302T230000Z',1772492400.0,1772578800.0,'running',1,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "faucet_units" VALUES('0ab8540b813c0dfa','20260228T230000Z',1772319600.0,1772406000.0,'done',1,1,7.56594524999854911584e-01,NULL,NULL,NULL);
INSERT INTO "faucet_units" VALUES('0ab8540b813c0dfa','20260301T230000Z',1772406000.0,1772492400.0,'failed',1,0,2.53611320999880263116e-01,'partition api stalled at its start: GET <<api>> answered 400 Bad Request: {}; check the address, the method and the parameters',NULL,NULL);
INSERT INTO "faucet_units" VALUES('0ab8540b813c0dfa','20260302T230000Z',1772492400.0,1772578800.0,'running',1,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "faucet_units" VALUES('4ad791faf88d2ee0','20260228T230000Z',1772319600.0,1772406000.0,'done',1,1,5.42057435000060650054e-01,NULL,NULL,NULL);
INSERT INTO "faucet_units" VALUES('4ad791faf88d2ee0','20260301T230000Z',1772406000.0,1772492400.0,'failed',1,0,4.5179984000242257025e-02,'partition api stalled at its start: GET <<api>> answered 400 Bad Request: {}; check the address, the method and the parameters',NULL,NULL);
INSERT INTO "faucet_units" VALUES('4ad791faf88d2ee0','20260302T230000Z',1772492400.0,1772578800.0,'running',1,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "faucet_units" VALUES('5f6d2694f5829a8f','20260228T230000Z',1772319600.0,1772406000.0,'done',1,1,3.33196016000329109374e-01,NULL,NULL,NULL);
INSERT INTO "faucet_units" VALUES('5f6d2694f5829a8f','20260301T230000Z',1772406000.0,1772492400.0,'failed',1,0,3.4072933000061311759e-02,'partition api stalled at its start: GET <<api>> answered 400 Bad Request: {}; check the address, the method and the parameters',NULL,NULL);
INSERT INTO "faucet_units" VALUES('5f6d2694f5829a8f','20260302T230000Z',1772492400.0,1772578800.0,'running',1,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "faucet_units" VALUES('115c55a2fd02e95f','20260228T230000Z',1772319600.0,1772406000.0,'done',1,1,4.23073935000502387993e-01,NULL,NULL,NULL);
INSERT INTO "faucet_units" VALUES('115c55a2fd02e95f','20260301T230000Z',1772406000.0,1772492400.0,'failed',1,0,3.083445300035236869e-02,'partition api stalled at its start: GET <<api>> answered 400 Bad Request: {}; check the address, the method and the parameters',NULL,NULL);
INSERT INTO "faucet_units" VALUES('115c55a2fd02e95f','20260302T230000Z',1772492400.0,1772578800.0,'running',1,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "faucet_units" VALUES('f313d47a7ff6fc88','20260228T230000Z',1772319600.0,1772406000.0,'done',1,1,2.35330357999373518396e-01,NULL,NULL,NULL);
INSERT INTO "faucet_units" VALUES('f313d47a7ff6fc88','20260301T230000Z',1772406000.0,1772492400.0,'failed',1,0,2.66305569994074176065e-02,'partition api stalled at its start: GET <<api>> answered 400 Bad Request: {}; check the address, the method and the parameters',NULL,NULL);
INSERT INTO "faucet_units" VALUES('f313d47a7ff6fc88','20260302T230000Z',1772492400.0,1772578800.0,'running',1,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "faucet_units" VALUES('d3ccd1f7e46a2c7e','20260228T230000Z',1772319600.0,1772406000.0,'done',1,1,4.25409122999553801491e-01,NULL,NULL,NULL);
INSERT INTO "faucet_units" VALUES('d3ccd1f7e46a2c7e','20260301T230000Z',1772406000.0,1772492400.0,'failed',1,0,3.49934200003190198913e-02,'partition api stalled at its start: GET <<api>> answered 400 Bad Request: {}; check the address, the method and the parameters',NULL,NULL);
INSERT INTO "faucet_units" VALUES('d3ccd1f7e46a2c7e','20260302T230000Z',1772492400.0,1772578800.0,'running',1,NULL,NULL,NULL,NULL,NULL);
COMMIT;
