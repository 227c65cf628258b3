"""What the rules call. Each step imports only what it needs."""

import json
import sys
from pathlib import Path

from dalisuite.common.files import replacing, write_json, write_text
from dalisuite.errors import reported


def main(arguments: list[str]) -> int:
    match arguments:
        case ["image", request, receipt]:
            _provide(request)
            write_text(Path(receipt), request)
        case ["weights", name]:
            from dalisuite.environments.weights import fetching, sources

            fetching.provide(sources.source_of(name))
        case ["code", kind, launcher]:
            from dalisuite.environments.code import stage_code

            stage_code(kind, Path(launcher).parent)
        case ["processes", count, threads, gpus, path, "--", *command]:
            from dalisuite.environments.processes import launch

            return launch(int(count), int(threads), int(gpus), path, command)
        case ["task", coordinator, gpus, path, "--", *command]:
            from dalisuite.environments.processes import become_task

            become_task(coordinator, int(gpus), path, command)
        case _:
            raise SystemExit(f"not a step of the workflow: {arguments}")
    return 0


def _provide(request: str) -> None:
    from dalisuite.environments.build import ensure_image
    from dalisuite.environments.images import Image
    from dalisuite.environments.installers import Unanswered
    from dalisuite.environments.layers import ensure_layer
    from dalisuite.environments.outcomes import BadStack

    image = Image(**json.loads(request))
    Path(image.fault).unlink(missing_ok=True)
    try:
        links = {image.link: ensure_image(image)}
        if image.has_layer:
            links[image.layer_link] = ensure_layer(image, links[image.link])
    except (BadStack, Unanswered) as error:
        write_json(Path(image.fault), {"reason": str(error)} | vars(error))
        raise
    for name, target in links.items():
        with replacing(Path(name)) as link:
            link.symlink_to(target)


if __name__ == "__main__":
    with reported():
        sys.exit(main(sys.argv[1:]))
