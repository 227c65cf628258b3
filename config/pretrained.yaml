# The table in docs/pretrained.md: 600 Fashion-MNIST images, half of them held out for validation.
select: [scratch, head, all-64, dinov2-head-56, dinov2-all-56]

datasets:
  few: {builtin: fashion-mnist, truncate_at: 600}

experiments:
  scratch: {dataset: few, validation: 0.5, model: cnn, epochs: 20, batch_size: 16}
  head: &head {dataset: few, validation: 0.5, pretrained: timm/resnet18.a1_in1k}
  all: &all {<<: *head, finetune: all, eval_every: 5}
  all-64: {<<: *all, preprocess: {crop: 64}}
  dinov2-head-56: {<<: *head, pretrained: facebook/dinov2-small, preprocess: {crop: 56}}
  dinov2-all-56: {<<: *all, pretrained: facebook/dinov2-small, preprocess: {crop: 56}}
