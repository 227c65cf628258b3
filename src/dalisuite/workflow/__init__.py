"""What the rules call, and all use of Snakemake from Python."""
