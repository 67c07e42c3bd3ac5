"""What `serve` runs: the web server and the job worker."""
