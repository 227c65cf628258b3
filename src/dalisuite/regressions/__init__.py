"""The one answer to "is this worse than that?", and to "what changed?"."""
