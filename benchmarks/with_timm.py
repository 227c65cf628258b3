"""Fine-tune as one usually does in timm, for comparison. It runs in the `peers` image.

    with_timm.py head|all|predict WEIGHTS FOLDER...

WEIGHTS is a folder of `resources/weights/`. A FOLDER holds class folders, or the packs `train` and
`validation` of a fold. Each gets a line of JSON.
"""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import timm
import torch
from torch.utils.data import DataLoader, TensorDataset
from torchvision import datasets, transforms

from dalisuite.common.metrics import Tally
from dalisuite.formats import records


class Packed(torch.utils.data.Dataset):
    def __init__(self, folder: Path, transform: Any) -> None:
        self.classes, self.transform = records.read_manifest(folder).classes, transform
        with records.open_records(folder) as stored:
            self.samples = [records.decode_record(record) for _, record in stored.cursor()]

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        image, label = self.samples[index]
        return self.transform(records.as_picture(image).convert("RGB")), label


def images(folder: Path, split: str, transform: Any) -> Any:
    if (folder / split / "data.mdb").exists():
        return Packed(folder / split, transform)
    return datasets.ImageFolder(folder, transform)


@torch.no_grad()
def outputs(model: torch.nn.Module, data: Any) -> tuple[torch.Tensor, torch.Tensor]:
    model.eval()
    batches = [(model(x), y) for x, y in DataLoader(data, 16, num_workers=2)]
    return torch.cat([x for x, _ in batches]), torch.cat([y for _, y in batches])


def fit(model: torch.nn.Module, data: Any, epochs: int, rate: float, workers: int) -> float:
    """Images a second, after the first step."""
    loader = DataLoader(data, 16, shuffle=True, num_workers=workers, drop_last=len(data) % 16 == 1)
    optimizer = torch.optim.AdamW(model.train().parameters(), rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs * len(loader))
    ends, counts = [], []
    for _ in range(epochs):
        for x, y in loader:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(x), y).backward()
            optimizer.step()
            schedule.step()
            ends.append(time.perf_counter())
            counts.append(len(y))
    return sum(counts[1:]) / (ends[-1] - ends[0])


def measure(folder: Path, options: argparse.Namespace) -> dict[str, float]:
    torch.manual_seed(0)
    name = json.loads((options.weights / "weights.json").read_text())["name"].split("/")[-1]
    file = {"file": str(options.weights / "model.safetensors")}
    model = timm.create_model(name, pretrained=True, pretrained_cfg_overlay=file, num_classes=0)
    config = timm.data.resolve_data_config({"img_size": options.crop}, model=model)
    centre = timm.data.create_transform(**config)
    train, held = (images(folder, split, centre) for split in ("train", "validation"))
    if options.mode == "predict":
        return {"images": len(outputs(model, train)[0])}
    head = torch.nn.Linear(model.num_features, len(train.classes))
    if options.mode == "head":
        features = TensorDataset(*outputs(model, train))
        figures = {"images_per_s": fit(head, features, options.epochs or 20, options.rate, 0)}
    else:
        crop = transforms.RandomResizedCrop(options.crop, scale=(0.7, 1))
        steps = [crop, transforms.RandomHorizontalFlip(), *centre.transforms[2:]]
        train.transform, whole = transforms.Compose(steps), torch.nn.Sequential(model, head)
        figures = {"images_per_s": fit(whole, train, options.epochs or 5, options.rate, 2)}
    if isinstance(held, Packed):
        logits, labels = outputs(torch.nn.Sequential(model, head), held)
        figures |= Tally.of(labels.numpy(), logits.argmax(1).numpy(), len(held.classes)).scores
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=["head", "all", "predict"])
    parser.add_argument("weights", type=Path)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--crop", type=int, default=224)
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--rate", type=float, default=1e-3)
    options = parser.parse_args()
    for folder in options.folders:
        print(json.dumps(measure(folder, options)), flush=True)
