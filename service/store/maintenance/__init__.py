"""Schema migration, upgrades of stored statistics, copies and backups, and deletion."""
