"""Does each pass deliver every sample once? The kinds `shards`, `epoch` and `padding`."""

from collections.abc import Iterator

from daliaudit.evidence import Pipeline
from daliaudit.findings import AUDIT, Finding, fault, unchecked, warning
from daliaudit.judging.loaders import Epoch, Loader, Team, distinct, grouped

_SEVERAL_PASSES = 3
_FOR_A_SOURCE = (
    "Shuffle the index once for each epoch, with the same seed in every rank and worker, and fill "
    "the last batch before raising `StopIteration`."
)


def shards(loaders: list[Loader]) -> Iterator[Finding]:
    for loader in loaders:
        found = _same_samples(loader) if loader.source.records is None else _same_shard(loader)
        for message in found:
            yield fault("shards", loader.site, message, data=loader.data)


def _same_shard(loader: Loader) -> Iterator[str]:
    source, groups = loader.source, grouped(loader.drawn, lambda pipeline: pipeline.source.shard)
    unread = set(range(source.shards)) - {group[0].source.shard for group in groups}
    for group in groups if source.records else ():
        readers = _side_by_side(group, loader)
        if unread:  # processes that ask for a shard each must be meant to share the work
            readers = max(readers, len({(pipeline.process, pipeline.device) for pipeline in group}))
        if readers > 1:
            shard = f"shard {group[0].source.shard} of {source.shards}"
            rest = f", and none is given shard {min(unread)}" if unread else ""
            yield f"{readers} pipelines read {shard} of {loader.data}{rest}"


def _side_by_side(pipelines: list[Pipeline], loader: Loader) -> int:
    """How many of these are known to share a job. Every rank may evaluate on all of the data."""
    in_an_iterator = max(map(len, grouped(pipelines, lambda p: p.iterator or p.name)))
    ranks = len({pipeline.rank for pipeline in pipelines} - {None})
    must_divide = loader.is_training or loader.source.shards > 1
    return max(in_an_iterator, ranks if must_divide else 0)


def _same_samples(loader: Loader) -> Iterator[str]:
    for team in loader.teams:
        if _side_by_side(team.pipelines, loader) < 2 or not team.epochs[0].is_named:
            continue
        epoch = team.epochs[0]
        apart = sum(len(distinct(part.ids())) for part in epoch.parts)
        shared = apart - epoch.count.seen
        if shared > max(_last_batches(epoch), apart / 10):
            yield f"{len(epoch.parts)} pipelines deliver {shared:,} samples that another has too"


def passes(loaders: list[Loader]) -> Iterator[Finding]:
    for loader in loaders:
        whole = [epoch for epoch in loader.epochs if epoch.is_whole]
        yield from _left_open(loader, whole)
        if any(_same_shard(loader)):
            continue  # what it misses follows from that fault
        # Evaluation is held to more, so what training would get holds where the use is unknown.
        check = _in_evaluation if loader.is_training is False else _in_training
        for epoch in sorted(whole, key=lambda epoch: -epoch.count.missing):
            yield from check(loader, epoch)
        for team in loader.teams if loader.is_training else ():
            yield from _never_seen(loader, team)


def _left_open(loader: Loader, whole: list[Epoch]) -> Iterator[Finding]:
    site, data, source = loader.site, loader.data, loader.source
    if not whole:
        yield unchecked("epoch", site, f"no pass over {data} was seen from start to end", data)
    elif not any(epoch.has_all_shards for epoch in whole):
        seen = max(len(epoch.parts) for epoch in whole)
        message = f"only {seen} of the {source.shards} shards of {data} were seen"
        yield unchecked("shards", site, message, data)
    elif source.records is None and not any(team.known_samples for team in loader.teams):
        message = "a source has no length, and no two passes showed how many samples it has"
        yield unchecked("epoch", site, message, data)
    if loader.is_training is None and loader.drawn:
        message = f"nothing tells whether {data} is for training or for evaluation"
        yield unchecked(AUDIT, site, f"{message}, so the checks that differ were left out", data)


def _figures(loader: Loader, epoch: Epoch) -> str:
    count = epoch.count
    return (
        f"pass {count.epoch + 1} over {loader.data} misses {count.missing:,} and repeats "
        f"{count.repeated:,} of {count.expected:,} samples"
    )


def _last_batches(epoch: Epoch) -> int:
    return sum(part.pipeline.batch_size for part in epoch.parts)


def _remedy(loader: Loader) -> str:
    """Empty where that of the kind fits."""
    if loader.source.records is None:
        return _FOR_A_SOURCE
    if loader.source.pads and loader.pipelines[0].policy == "DROP":
        return "Use `LastBatchPolicy.PARTIAL`, or `FILL` and leave out the copies."
    if not loader.pipelines[0].policy:
        return "Set `pad_last_batch=True`, draw the last batch too, and leave out its copies."
    return ""


def _in_training(loader: Loader, epoch: Epoch) -> Iterator[Finding]:
    count, message = epoch.count, _figures(loader, epoch)
    explained = _last_batches(epoch) + loader.source.buffer * count.pipelines
    if not count.missing:
        return
    if count.missing <= explained:
        yield warning("epoch", loader.site, message, _remedy(loader), loader.data)
    elif loader.source.records is not None or count.repeated > max(explained, count.seen / 20):
        yield fault("epoch", loader.site, message, _remedy(loader), loader.data)
    else:
        cause = "a source's passes differ, as they do if it augments or has other ranks elsewhere"
        yield unchecked("epoch", loader.site, cause, loader.data)


def _in_evaluation(loader: Loader, epoch: Epoch) -> Iterator[Finding]:
    count, source = epoch.count, loader.source
    if source.records is None:  # its data may hold copies, and each rank may read all of it
        tails = (part.ids() for part in epoch.parts if part.noted.is_named)
        is_padded, is_overlong = any(ids[-1] in ids[:-1] for ids in tails), False
    else:
        surplus = max(part.size - source.shard_size(part.noted.shard) for part in epoch.parts)
        is_padded, is_overlong = count.repeated > 0, surplus > loader.pipelines[0].batch_size
    if count.missing or is_overlong:
        yield fault("padding", loader.site, _figures(loader, epoch), _remedy(loader), loader.data)
    elif is_padded:
        message = f"{loader.data} has {count.seen:,} samples, and a pass adds {count.repeated:,}"
        remedy = "Leave them out of the score, as PyTorch's `LastBatchPolicy.PARTIAL` does."
        yield warning("padding", loader.site, f"{message} copies", remedy, loader.data)


def _never_seen(loader: Loader, team: Team) -> Iterator[Finding]:
    records, epochs = loader.source.records, team.whole_epochs
    if not records or len(epochs) < _SEVERAL_PASSES or not epochs[0].has_all_shards:
        return
    missing = [epoch.count.missing for epoch in epochs]
    if not min(missing):
        return
    never = records - team.ever_seen
    by_chance = records * (max(missing) / records) ** len(epochs)
    if 2 * never >= min(missing) and by_chance < never / 100:
        message = f"{never:,} of the {records:,} samples of {loader.data} are in none of "
        yield fault(
            "epoch", loader.site, f"{message}{len(epochs)} passes", _remedy(loader), loader.data
        )
