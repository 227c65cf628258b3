"""The Paxml examples."""
