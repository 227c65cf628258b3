# A row for each file in examples/lessons/. A lesson passes if its assertions hold.
select:
  - lesson-01-first-iterator
  - lesson-02-training
  - lesson-03-every-sample-once
  - lesson-04-several-devices
  - lesson-05-several-processes
  - lesson-06-resuming
  - lesson-07-photos
  - lesson-08-shards-on-disk
  - lesson-09-own-source
  - lesson-10-jax-function
  - lesson-11-peekable
  - lesson-12-paxml
  - lesson-13-dynamic-mode
  - lesson-14-auditing
  - lesson-15-profiling

datasets:
  # 5,003 is a prime, so no batch size and no number of devices divides it.
  lesson-digits: {builtin: mnist, encoding: png, truncate_at: 5003}

experiments:
  lesson-01-first-iterator: &lesson
    notebook: examples/lessons/01_first_iterator.py
    dataset: lesson-digits
    env: {TRAIN: "{train}", TEST: "{test}"}
    accuracy_tag: null
    threads: 1  # so that two lessons run at once on two cores

  lesson-02-training:
    <<: *lesson
    notebook: examples/lessons/02_training.py
    watch: false  # it cuts off the padding, but logs no count that would show it

  lesson-03-every-sample-once:
    <<: *lesson
    notebook: examples/lessons/03_every_sample_once.py
    watch: false  # it loses samples on purpose

  lesson-04-several-devices:
    <<: *lesson
    notebook: examples/lessons/04_several_devices.py
    devices: 2

  lesson-05-several-processes:
    <<: *lesson
    notebook: examples/lessons/05_several_processes.py
    devices: 2

  lesson-06-resuming:
    <<: *lesson
    notebook: examples/lessons/06_resuming.py

  lesson-07-photos:
    <<: *lesson
    notebook: examples/lessons/07_photos.py
    devices: 2

  lesson-08-shards-on-disk:
    <<: *lesson
    notebook: examples/lessons/08_shards_on_disk.py

  lesson-09-own-source:
    <<: *lesson
    notebook: examples/lessons/09_own_source.py
    watch: false  # it loses samples on purpose

  lesson-10-jax-function:
    <<: *lesson
    notebook: examples/lessons/10_jax_function.py

  lesson-11-peekable:
    <<: *lesson
    notebook: examples/lessons/11_peekable.py

  lesson-12-paxml:
    <<: *lesson
    notebook: examples/lessons/12_paxml.py
    framework: paxml
    watch: false  # it masks the padding, but its logs are in a temporary folder

  lesson-13-dynamic-mode:
    <<: *lesson
    notebook: examples/lessons/13_dynamic_mode.py

  lesson-14-auditing:
    <<: *lesson
    notebook: examples/lessons/14_auditing.py

  lesson-15-profiling:
    <<: *lesson
    notebook: examples/lessons/15_profiling.py
