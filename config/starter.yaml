# Run with: dalisuite run --configfile THIS_FILE
# It is merged into the default config, and paths count from the working folder.

# The experiments to run. The default config has more, such as flax-cnn and paxml-cnn.
select: [my-cnn]

device: auto  # auto, cpu or gpu

datasets:
  my-images:
    builtin: mnist  # for your own images, replace this line with the ones below
    # train: data/train    # class folders, a table, arrays, shards, an LMDB, a zip or tar, or s3://
    # test: data/test.csv  # without it, the source's own split is used, or a fifth is held out
    # size: [64, 64]       # without it, photos are cropped to 224 as they load
    # channels: 3

experiments:
  my-cnn:
    framework: flax  # or paxml
    model: cnn  # Flax also has mlp, wide-cnn, resnet18 and resnet50; or your own, as FILE.py:Name
    # pretrained: timm/resnet18.a1_in1k  # in place of `model`, for a few hundred photos
    dataset: my-images
    epochs: 2
    batch_size: 64  # over all devices
    learning_rate: 0.002
    validation: 0.1  # held out of the training data: choose settings on this, not on the test set
    seeds: [0]
    min_accuracy: 0.8  # below this, the run fails
