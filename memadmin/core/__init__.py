"""What every package stands on: access, errors, limits, secrets and jobs."""
