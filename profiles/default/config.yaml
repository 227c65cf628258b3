keep-going: true  # one failed run must not hide the others
rerun-incomplete: true
show-failed-logs: true
scheduler: greedy
