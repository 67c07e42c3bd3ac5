"""What every package uses: access, errors, limits, secrets and jobs."""
