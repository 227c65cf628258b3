"""Join the records of all processes into one profile."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from daliaudit.profiling import records
from daliaudit.profiling.advice import Advice, advise
from daliaudit.profiling.records import Graph, Speed, Timing

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Loader:
    graph: Graph
    speed: Speed | None
    advice: Advice | None


@dataclass(frozen=True)
class Profile:
    speed: Speed | None
    """None if no pipeline got past its warm-up."""
    loaders: list[Loader]
    """The one that the program waited longest for comes first."""
    is_in_background: bool = False

    @property
    def is_complete(self) -> bool:
        return bool(self.loaders) and not any(loader.graph.error for loader in self.loaders)

    def as_json(self) -> dict[str, Any]:
        graphs = [loader.graph for loader in self.loaders]
        operators = [(op, number) for number, graph in enumerate(graphs) for op in graph.operators]
        operators.sort(key=lambda pair: -pair[0].cost)
        return {
            "format_version": FORMAT_VERSION,
            **_speed_as_json(self.speed),
            "operators": [{**asdict(op), "pipeline": number} for op, number in operators],
            "pipelines": [_loader_as_json(loader) for loader in self.loaders],
        }


def read_profile(folder: str | Path) -> Profile:
    timings, loaders = records.read(folder, Timing), []
    for graph in records.read(folder, Graph):
        own = [timing for timing in timings if timing.graph == graph.key]
        speed = records.speed(own)
        advice = advise(graph, own, speed) if speed and not graph.error else None
        loaders.append(Loader(graph, speed, advice))
    loaders.sort(key=lambda each: -each.speed.wait_share * each.speed.seconds if each.speed else 1)
    is_in_background = any(timing.is_in_background for timing in timings)
    return Profile(records.speed(timings), loaders, is_in_background)


def _speed_as_json(speed: Speed | None) -> dict[str, float | None]:
    return {key: getattr(speed, key, None) for key in ("wait_share", "samples_per_s", "seconds")}


def _loader_as_json(loader: Loader) -> dict[str, Any]:
    graph = asdict(loader.graph)
    del graph["key"], graph["operators"]
    advice = asdict(loader.advice) if loader.advice else None
    return {**graph, **_speed_as_json(loader.speed), "advice": advice}
