"""What `serve` runs: the web server, the job worker, and the periodic tasks."""
