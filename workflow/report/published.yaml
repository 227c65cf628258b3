# What others report for models of these kinds. The report shows them beside our figures.
results:
  - datasets: [mnist, mnist-png]
    model: mlp
    figure: "0.9765; 0.9758 with pmap"
    source: DALI's Flax tutorial
  - datasets: [mnist, mnist-png]
    model: cnn
    figure: "0.9917 after 10 epochs"
    source: Flax's MNIST example
  - datasets: [mnist, mnist-png]
    model: pooled-cnn
    figure: "0.906 on training data"
    source: DALI's Paxml tutorial
  - datasets: [fashion-mnist]
    model: mlp
    figure: "0.883"
    source: Fashion-MNIST's README
  - datasets: [fashion-mnist]
    model: cnn
    figure: "0.916 to 0.925"
    source: Fashion-MNIST's README
