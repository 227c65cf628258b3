"""The Paxml models and their training."""
