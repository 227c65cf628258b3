"""What the rules call."""

import json
import sys
from pathlib import Path

from dalisuite.common.files import replacing, write_json, write_text
from dalisuite.errors import reported
from dalisuite.runtime.images import Image
from dalisuite.runtime.outcomes import BadStack


def main(arguments: list[str]) -> int:
    match arguments:
        case ["image", request, receipt]:
            _provide(Image(**json.loads(request)))
            write_text(Path(receipt), request)
        case ["code", kind, launcher]:
            from dalisuite.runtime.code import stage_code

            stage_code(kind, Path(launcher).parent)
        case ["processes", count, threads, gpus, path, "--", *command]:
            from dalisuite.runtime.processes import launch

            return launch(int(count), int(threads), int(gpus), path, command)
        case ["task", coordinator, gpus, path, "--", *command]:
            from dalisuite.runtime.processes import become_task

            become_task(coordinator, int(gpus), path, command)
        case _:
            raise SystemExit(f"not a step of the workflow: {arguments}")
    return 0


def _provide(image: Image) -> None:
    from dalisuite.runtime.build import ensure_image
    from dalisuite.runtime.layers import ensure_layer

    Path(image.fault).unlink(missing_ok=True)
    links = {image.link: ensure_image(image)}
    try:
        if image.has_layer:
            links[image.layer_link] = ensure_layer(image, links[image.link])
    except BadStack as error:
        write_json(Path(image.fault), {"outcome": error.outcome, "reason": error.reason})
        raise
    for name, target in links.items():
        with replacing(Path(name)) as link:
            link.symlink_to(target)


if __name__ == "__main__":
    with reported():
        sys.exit(main(sys.argv[1:]))
