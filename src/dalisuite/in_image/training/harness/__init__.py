"""What surrounds a training loop: its iterators, and the observer that measures it."""
