"""Run a user's own program as a job."""
