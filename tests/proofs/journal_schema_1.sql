-- A journal of schema 1, dumped after SIGKILL of
--     efsync upload SRC s3://BUCKET/PREFIX --part-size=5M --exclude='*.tmp'
-- with parts 1 and 3 of its one file sent. Every later release must resume it, so never edit this file.
-- The names after a dollar sign stand for what differs between machines; test_journal.py fills them in.
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE jobs (
        id TEXT PRIMARY KEY, source BLOB NOT NULL, destination BLOB NOT NULL, settings TEXT NOT NULL,
        updated REAL NOT NULL, bytes_done INTEGER NOT NULL DEFAULT 0, overwritten_by BLOB);
INSERT INTO "jobs" VALUES('$job',CAST('$source' AS BLOB),CAST('$destination' AS BLOB),'{"options": {"exclude": ["*.tmp"], "part_size": 5242880, "endpoint_url": "$endpoint", "region": "us-east-1"}, "mounts": ["$mount", ""], "service": "$endpoint", "single": false, "obstacle": ""}',1.79818372722508358955e+09,5342880,NULL);
CREATE TABLE notes (
        scope INTEGER NOT NULL, name BLOB NOT NULL, value TEXT NOT NULL, UNIQUE (scope, name));
CREATE TABLE parts (
        transfer INTEGER NOT NULL, number INTEGER NOT NULL, size INTEGER NOT NULL, etag TEXT NOT NULL,
        crcs TEXT NOT NULL, PRIMARY KEY (transfer, number)) WITHOUT ROWID;
INSERT INTO "parts" VALUES(1,1,5242880,'edfd655e54d21b4b2fcd5b2452c435b2','[3508141126, []]');
INSERT INTO "parts" VALUES(1,3,100000,'d6f0e8cfc3646e7df98a27fd8d1b6f21','[2845464579, []]');
CREATE TABLE transfers (
        id INTEGER PRIMARY KEY AUTOINCREMENT, job TEXT NOT NULL, path BLOB NOT NULL, started REAL NOT NULL,
        version TEXT, token TEXT, size INTEGER, part_size INTEGER, algorithm TEXT, deadline REAL);
INSERT INTO "transfers" VALUES(1,'$job',X'6C61726765',1.79818372696742248542e+09,'10585760:$mtime_ns:$ctime_ns:$inode','$upload',10585760,5242880,'crc32c',NULL);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('transfers',1);
COMMIT;
