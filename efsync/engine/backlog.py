from efsync.work.backlog import Backlog as Backlog
