"""The pages that say why an agent said something, and why it did not remember."""
