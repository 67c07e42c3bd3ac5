"""The installation as a whole: its server, first run, backups, monitoring, Tenants section and demo."""
