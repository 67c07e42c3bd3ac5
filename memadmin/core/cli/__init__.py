"""What every management command uses."""
