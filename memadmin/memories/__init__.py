"""The service layer: the only caller of backends."""
