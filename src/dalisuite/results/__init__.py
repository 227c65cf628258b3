"""From TensorBoard logs to tables, a verdict and a report."""
