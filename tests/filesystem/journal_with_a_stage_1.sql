-- Rows that efsync 0.1.0 left after SIGKILL of
--     efsync copy /srv/src /srv/efs/dst --part-size=256K -P1 --threads=4
-- onto slowfs, with ranges 1 to 3 of new/big written inside the stage of new. They go into the tables of
-- tests/proofs/journal_schema_1.sql. Every later release must resume them, so never edit this file.
-- A dollar sign marks what a test fills in.
INSERT INTO "jobs" VALUES('c21fba72d141',X'2F7372762F737263',X'2F7372762F6566732F647374','{"options": {"part_size": 262144, "processes": 1, "threads": 4}, "mounts": ["ext4 on /srv", "fuse.slowfs on /srv/efs"], "service": "", "single": false, "obstacle": ""}',1.79822809838069391256e+09,786432,NULL);
INSERT INTO "parts" VALUES(1,1,262144,'','[null, []]');
INSERT INTO "parts" VALUES(1,2,262144,'','[null, []]');
INSERT INTO "parts" VALUES(1,3,262144,'','[null, []]');
INSERT INTO "transfers" VALUES(1,'c21fba72d141',X'6E65772F626967',1.79822809359515357018e+09,'1048593:$mtime_ns:$ctime_ns:$inode','.efsync-c21fba72-97f24b3ba7ab8ed7ca91 $hidden_inode 68a490e3-434a-481a-b627-25f8706acb26',1048593,262144,'',NULL);
