"""What an operator watches: probes, metrics and the log of requests."""
