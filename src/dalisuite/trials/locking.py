"""Resolve a stack's choices into locks, and say how a config would ask for the result."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

from packaging.requirements import Requirement

from dalisuite.config.planner import Planner
from dalisuite.environments.build import take_stock
from dalisuite.environments.images import Image, with_packages
from dalisuite.environments.installers import Unanswered, Unresolvable
from dalisuite.environments.package_lists import named_file, normal, read_package_list
from dalisuite.environments.pins import listed
from dalisuite.environments.requirements import family, parse_requirement, wheel_path, with_extras
from dalisuite.environments.resolver import lock_stack, loosened, newest
from dalisuite.errors import InputError
from dalisuite.paths import PROJECT
from dalisuite.trials.axes import Choice, Kind
from dalisuite.trials.stacks import Stack, planner_of


def lock(choices: Sequence[Choice], locked: Planner) -> Stack:
    """Resolve a stack against the index as it is now. Where that fails, it holds the reason."""
    env, own = (
        {c.key: c.value for c in choices if c.kind is kind} for kind in (Kind.VARIABLE, Kind.IMAGE)
    )
    for name in own.keys() - {image.name for image in selected_images(locked)}:
        raise InputError(f"--image {name}: no selected experiment runs in the {name} image")
    stack = Stack(list(map(str, choices)), env=env, images=own)
    images = []
    for image in selected_images(planner_of(stack, locked)):
        with _noting_refusal(stack, image):
            take_stock(image)
            images.append(image)
    wanted: dict[str, list[str]] = {}
    for word in (choice.value for choice in choices if choice.kind is Kind.PACKAGES):
        for image in images_for(word, images):
            wanted.setdefault(image.name, []).append(word)
    for image in (image for image in images if image.name in wanted):
        with _noting_refusal(stack, image):
            place = stack.lock(image.name)
            stack.packages[image.name] = _lock_image(image, wanted[image.name], place)
    return stack


@contextlib.contextmanager
def _noting_refusal(stack: Stack, image: Image) -> Iterator[None]:
    try:
        yield
    except Unanswered:
        raise
    except InputError as error:
        stack.refusals[image.name] = str(error)


def images_for(word: str, images: Sequence[Image]) -> list[Image]:
    """Those that ask for most of it, or else that hold most."""
    fits = [_fit(image, word) for image in images]
    return [image for image, fit in zip(images, fits, strict=True) if fit == max(fits)]


def selected_images(planner: Planner) -> list[Image]:
    experiments = planner.config.experiments
    names = dict.fromkeys(experiments[name].framework for name in planner.config.select)
    return [planner.images[name] for name in names]


def _fit(image: Image, word: str) -> tuple[int, int]:
    families = read_package_list([word], image.python_version).families
    ours = listed(PROJECT / "envs" / f"{image.name}-{'cpu' if image.source else image.flavour}.in")
    asked = image.requested.families | {family(each.name) for each in ours}
    return len(families & asked), len(families & set(map(family, image.entries)))


def _lock_image(start: Image, words: list[str], place: Path) -> list[str]:
    """`words` take the place of what `start` asks of the same packages."""
    new, old = read_package_list(words, start.python_version), start.requested
    others = [each for each in old.requirements if family(each.name) not in new.families]
    indexes = with_packages(start.base, [*old.options, *new.options], place)
    latest = [_at_newest(word, indexes) for word in words]
    # Two ranges may fit together only below their newest versions.
    ranged = [
        w if _is_range(w) and len(words) > 1 else n for w, n in zip(words, latest, strict=True)
    ]
    # The config's own pins move last, such as a jaxlib that does not fit a newer JAX.
    held, freed = map(str, others), (str(each) if each.url else loosened(each) for each in others)
    plans = itertools.product([latest, ranged], [list(held), list(freed)])
    for plan in dict.fromkeys((*old.options, *asked, *kept) for asked, kept in plans):
        image = with_packages(start.base, plan, place)
        try:
            lock_stack(image, start.entries, anew={each.name for each in new.requirements})
        except Unresolvable as error:
            refusal = error
        else:
            return list(image.packages)
    raise refusal


def _is_range(word: str) -> bool:
    limits = () if named_file(word) else parse_requirement(word).specifier
    return any(not each.operator.startswith("==") or "*" in each.version for each in limits)


def _at_newest(word: str, image: Image) -> str:
    """Left to itself, the resolver would choose an older version that moves less."""
    if named_file(word) or (wanted := parse_requirement(word)).url or wanted.marker:
        return word
    if wanted.specifier and not _is_range(word):
        return word
    wanted.specifier &= f"=={newest(image, word, f'--refresh-package={wanted.name}')}"
    return str(wanted)


def pins(image: Image) -> list[str]:
    """The `images.packages` that give this very stack, whatever the index gains."""
    requested, base = image.requested, image.base.entries
    asked = {wanted.name: wanted for wanted in requested.requirements}
    named = read_package_list(
        [w for w in image.packages if not named_file(w)], image.python_version
    )
    found = list(requested.options)
    for name, entry in image.entries.items():
        wanted = asked.get(name) or Requirement(name)
        if entry == base.get(name) and not (wanted.extras or family(name) in named.families):
            continue
        if wheel_path(wanted) or any(each.operator == "===" for each in wanted.specifier):
            found.append(normal(str(wanted)))
        else:
            found.append(with_extras(wanted) + entry.partition(" --hash")[0].removeprefix(name))
    return found
