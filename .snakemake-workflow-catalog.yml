usage:
  mandatory-flags:
    desc: The workflow imports the dalisuite package. Install it beside Snakemake with pip first.
    flags: --keep-going
  software-stack-deployment:
    conda: false
    apptainer: true
    apptainer+conda: false
  report: true
