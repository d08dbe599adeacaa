BEGIN TRANSACTION;
CREATE TABLE "from_postgres_to_sqlite" ("id", "amount" TEXT, "price" TEXT, "ratio", "zoned" TEXT, "naive" TEXT, "day" TEXT, "clock" TEXT, "token" TEXT, "paid", "photo" BLOB, "extra" TEXT, "name" TEXT);
INSERT INTO "from_postgres_to_sqlite" VALUES(1,'12345678901234567891.10','1.10',1.1,'2026-03-01T08:00:00.100+00:00','2026-03-01 10:00:01','2026-03-01','10:00:01.500','abcdef00-0000-4000-8000-000000000001',1,X'6231','{"a":[1,1.5]}','né 1');
INSERT INTO "from_postgres_to_sqlite" VALUES(2,'12345678901234567892.10','2.10',2.1,'2026-03-02T08:00:00.100+00:00','2026-03-02 10:00:01','2026-03-02','10:00:02.500','abcdef00-0000-4000-8000-000000000002',1,X'6232','{"a":[2,1.5]}','né 1');
CREATE TABLE "from_postgres_to_sqlite_upsert" ("id", "amount" TEXT, "price" TEXT, "ratio", "zoned" TEXT, "naive" TEXT, "day" TEXT, "clock" TEXT, "token" TEXT, "paid", "photo" BLOB, "extra" TEXT, "name" TEXT, PRIMARY KEY ("id"));
INSERT INTO "from_postgres_to_sqlite_upsert" VALUES(1,'12345678901234567891.10','1.10',1.1,'2026-03-01T08:00:00.100+00:00','2026-03-01 10:00:01','2026-03-01','10:00:01.500','abcdef00-0000-4000-8000-000000000001',1,X'6231','{"a":[1,1.5]}','né 1');
INSERT INTO "from_postgres_to_sqlite_upsert" VALUES(2,'12345678901234567892.10','2.10',2.1,'2026-03-02T08:00:00.100+00:00','2026-03-02 10:00:01','2026-03-02','10:00:02.500','abcdef00-0000-4000-8000-000000000002',1,X'6232','{"a":[2,1.5]}','né 1');
COMMIT;
