-- Rows that efsync 0.1.0 left after SIGKILL of
--     efsync download s3://BUCKET/PREFIX DST --part-size=5M --transport=crt
-- with parts 1 and 3 of its one object fetched. They go into the tables of tests/proofs/journal_schema_1.sql.
-- Every later release must resume them, so never edit this file. A dollar sign marks what a test fills in.
INSERT INTO "jobs" VALUES('$job',CAST('$source' AS BLOB),CAST('$destination' AS BLOB),'{"options": {"part_size": 5242880, "transport": "crt", "source_endpoint_url": "$endpoint", "source_region": "us-east-1"}, "mounts": ["", "$mount"], "service": "", "single": false, "obstacle": ""}',1.79822703500952506064e+09,5342880,NULL);
INSERT INTO "parts" VALUES(2,1,5242880,'','[null, [[0, 5242880, 3595063545]]]');
INSERT INTO "parts" VALUES(2,3,100000,'','[null, [[10485760, 100000, 989050015]]]');
INSERT INTO "transfers" VALUES(2,'$job',X'6C61726765',1.79822703474302840239e+09,'10585760:$mtime_ns:f6c2f0dc396ea5cadf3a1d9cfb8cfa8d','$hidden $inode 5755d3ff-3c81-4e36-ba8e-4719df2655dd',10585760,5242880,'',NULL);
