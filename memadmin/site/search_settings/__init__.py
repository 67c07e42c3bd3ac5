"""The operator's choice of the models that search uses."""
