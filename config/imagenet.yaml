# ResNet-50 on ImageNet, for one machine with eight GPUs. It has only run at a toy size on the CPU,
# so its accuracy is unmeasured. The learning rate and the decay are the usual ones for this batch.
select: [imagenet-resnet50]

datasets:
  imagenet: {train: data/imagenet/train, test: data/imagenet/val}  # a folder for each class

experiments:
  imagenet-resnet50:
    dataset: imagenet
    model: resnet50
    devices: 8
    batch_size: 1024
    epochs: 90
    eval_every: 5
    checkpoint_every: 5000
    precision: bfloat16
    optimizer: sgd
    learning_rate: 0.4
    weight_decay: 0.0001
    label_smoothing: 0.1
    preprocess: {crop: 224, preset: imagenet, dtype: uint8}
