# The host environment in the form that Snakemake's `conda:` takes. `suite` uses the exact locks.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12
  - apptainer=1.4.5
  - micromamba
  - uv
