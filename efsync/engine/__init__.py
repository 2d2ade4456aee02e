"""The orchestrator: prepares a job, schedules its units and keeps the journal. It never prints."""
