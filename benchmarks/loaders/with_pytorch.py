"""PyTorch's DataLoader: a mapped array read by the batch, or files with uint8 v2 transforms."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, RandomSampler
from torchvision.io import ImageReadMode, decode_image
from torchvision.transforms import v2
from workload import Batches, Workload


class Array(Dataset):
    """`__getitems__` is PyTorch's way to fetch a batch in one call."""

    def __init__(self, workload: Workload) -> None:
        path, manifest = f"{workload.scratch}/images.npy", workload.manifest
        shape: Any = (manifest.samples, *manifest.shape)
        stored = np.lib.format.open_memmap(path, "w+", np.uint8, shape)
        self.labels = np.empty(manifest.samples, np.int32)
        for index, sample in enumerate(workload.samples()):
            stored[index], self.labels[index] = sample
        stored.flush()
        self.images = np.load(path, mmap_mode="r")

    def __len__(self) -> int:
        return len(self.labels)

    def __getitems__(self, indices: list[int]) -> tuple[np.ndarray, np.ndarray]:
        return np.asarray(self.images[indices]), self.labels[indices]


class Files(Dataset):
    def __init__(self, workload: Workload) -> None:
        self.workload, self.labels = workload, []
        for index, (image, label) in enumerate(workload.samples()):
            if workload.is_encoded:
                Path(workload.scratch, str(index)).write_bytes(image)
            else:
                np.save(f"{workload.scratch}/{index}.npy", image)
            self.labels.append(label)
        self.mode = ImageReadMode.GRAY if workload.manifest.channels == 1 else ImageReadMode.RGB
        self.crop = workload.crop and v2.RandomResizedCrop(workload.crop, antialias=True)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        path = f"{self.workload.scratch}/{index}"
        if self.workload.is_encoded:
            image = decode_image(path, self.mode)
        else:
            image = torch.from_numpy(np.load(f"{path}.npy")).permute(2, 0, 1)
        if self.crop:
            image = self.crop(image)
            image = image.flip(2) if torch.rand(()) < 0.5 else image
        return image.permute(1, 2, 0), self.labels[index]


def batches(workload: Workload) -> Batches:
    by_batch = not (workload.crop or workload.is_encoded)
    dataset = Array(workload) if by_batch else Files(workload)
    # Workers only slow an array down.
    options: dict[str, Any] = (
        {"collate_fn": tuple} if by_batch else {"num_workers": workload.threads}
    )
    endless = RandomSampler(dataset, num_samples=1 << 40)  # a new permutation for each epoch
    for images, labels in DataLoader(dataset, workload.batch_size, sampler=endless, **options):
        yield np.asarray(images), np.asarray(labels)
