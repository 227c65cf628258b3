"""Follow images through a graph: their colour order, layout, resampling and normalising."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from daliaudit import operators
from daliaudit.evidence import Image
from daliaudit.operators import Node, Operator

_RESIZING = {"Resize", "RandomResizedCrop", "ResizeCropMirror", "FastResizeCropMirror"}
_WARPING = {"Rotate", "WarpAffine", "WarpPerspective", "Sphere", "Water"}
_KEEPING = {
    *("Cast", "Copy", "Crop", "Erase", "Flip", "GaussianBlur", "GridMask", "Pad", "Paste", "Slice"),
    *("JpegCompressionDistortion", "_conditional__Split", *_WARPING),
}
# These keep the range of the values, unless they are given another type.
_COLOURING = {"Brightness", "BrightnessContrast", "ColorTwist", "Contrast", "Hsv", "Hue"}
_COLOURING |= {"Saturation", "Equalize", "noise__Gaussian", "noise__SaltAndPepper", "noise__Shot"}
_RESHAPING = {"Reshape", "Squeeze", "ExpandDims"}


def follow(graph: list[Operator], outputs: list[Node]) -> list[Image]:
    """One for each output. `graph` has each operator after those that it depends on."""
    images: dict[str, Image] = {}
    for operator in graph:
        given = [images[node.name] for node in operators.inputs(operator)]
        image = _after(operator, given) or Image(operators.site(operator))
        images.update({node.name: image for node in operator.outputs})
    return [replace(images[node.name], output=index) for index, node in enumerate(outputs)]


def is_decoder(operator: Operator) -> bool:
    return operators.schema_name(operator).startswith(("decoders__Image", "ImageDecoder"))


def interpolates(operator: Operator) -> bool:
    if operators.schema_name(operator) not in _RESIZING | _WARPING:
        return False
    given = operators.arguments(operator)
    chosen = [given[key] for key in ("interp_type", "min_filter", "mag_filter") if key in given]
    if not chosen:
        return operators.schema_name(operator) not in ("Sphere", "Water")
    return any(_name(each) != "INTERP_NN" for each in chosen)


def _name(value: Any) -> str | None:
    """Of a member of one of DALI's enums. A node, which has a name too, gives None."""
    return value.name if hasattr(value, "value") else None


def _after(operator: Operator, inputs: list[Image]) -> Image | None:
    name, given = operators.schema_name(operator), operators.arguments(operator)
    if operators.is_source(operator):
        return Image(operators.site(operator), input="source")
    if is_decoder(operator):
        return _decoded(operator)
    if name in _KEEPING or (name in _COLOURING and "dtype" not in given):
        return inputs[0]
    if name in _RESHAPING:
        return replace(inputs[0], layout=None)
    if name in _RESIZING:
        return replace(inputs[0], resampling=_resampling(given))
    if name == "ColorSpaceConversion":
        return _converted(inputs[0], given)
    if name == "Transpose":
        return replace(inputs[0], layout=_transposed(inputs[0].layout, given.get("perm")))
    if name in ("CropMirrorNormalize", "Normalize"):
        return _normalised(operator, inputs[0])
    if name.endswith("ArithmeticGenericOp"):
        return _calculated(operator, inputs)
    if name == "_conditional__Merge":
        return _merged(inputs)
    return None


def _decoded(operator: Operator) -> Image:
    given = operators.arguments(operator)
    colours = _name(given["output_type"]) if "output_type" in given else "RGB"
    has_bytes = "dtype" not in given or _name(given["dtype"]) == "UINT8"
    return Image(
        operators.site(operator),
        is_decoded=True,
        colours=None if colours == "ANY_DATA" else colours,
        layout="HWC",
        input="bytes" if has_bytes else None,
    )


def _transposed(layout: str | None, order: Any) -> str | None:
    if layout and isinstance(order, list | tuple) and len(order) == len(layout):
        return "".join(layout[axis] for axis in order)
    return None


def _converted(image: Image, given: dict[str, Any]) -> Image:
    """A conversion from the wrong order swaps the channels all the same."""
    is_as_told = image.colours in (None, _name(given["image_type"]))
    return replace(image, colours=_name(given["output_type"]) if is_as_told else None)


def _resampling(given: dict[str, Any]) -> str | None:
    method = _name(given["interp_type"]) if "interp_type" in given else "INTERP_LINEAR"
    if not method or "min_filter" in given or "mag_filter" in given:
        return None
    if method == "INTERP_TRIANGULAR":  # an older name
        return "INTERP_LINEAR"
    return method if given.get("antialias", True) else f"{method} without antialiasing"


def _merged(branches: list[Image]) -> Image | None:
    """A branch that cannot be followed is taken to augment the images, and leave them alike."""
    known = [branch for branch in branches if branch.input]
    forms = {(each.colours, each.layout, *each.gain, *each.offset) for each in known}
    return known[0] if len(forms) == 1 else None


def _normalised(operator: Operator, image: Image) -> Image | None:
    given = operators.arguments(operator)
    if operators.schema_name(operator) == "Normalize":  # it measures what it is not given
        mean, deviation = _constant(given.get("mean")), _constant(given.get("stddev"))
    else:
        mean, deviation = _constant(given.get("mean", 0)), _constant(given.get("std", 1))
        image = replace(image, layout=str(given.get("output_layout", "CHW")) or image.layout)
    scale, shift = _constant(given.get("scale", 1)), _constant(given.get("shift", 0))
    if mean is None or deviation is None or scale is None or shift is None or not deviation.all():
        return Image(operators.site(operator), colours=image.colours, layout=image.layout)
    gain = scale / deviation
    return _then(image, gain, shift - mean * gain, operator)


def _calculated(operator: Operator, inputs: list[Image]) -> Image | None:
    """DALI writes `images / 255` as `fdiv(&0 $0:int32)`: its input 0 and its constant 0."""
    given, nodes = operators.arguments(operator), operators.inputs(operator)
    match = re.fullmatch(r"(add|sub|mul|fdiv)\((\S+) (\S+)\)", given["expression_desc"])
    if not match:
        return None
    function, *operands = match.groups()
    scalar = given.get("real_constants") or given.get("integer_constants")
    left, right = (_constant(nodes[int(o[1])] if o[0] == "&" else scalar) for o in operands)
    if right is not None and left is None:
        image, number = inputs[0], right
    elif left is not None and right is None and function in ("add", "mul"):
        image, number = inputs[-1], left
    else:
        return None
    if function in ("add", "sub"):
        return _then(image, 1.0, number if function == "add" else -number, operator)
    if not number.all():
        return None
    return _then(image, number if function == "mul" else 1 / number, 0.0, operator)


def _then(image: Image, gain: Any, offset: Any, operator: Operator) -> Image | None:
    if len({np.size(each) for each in (gain, offset, image.gain, image.offset)} - {1}) > 1:
        return None
    gains, offsets = np.broadcast_arrays(gain * np.array(image.gain), gain * np.array(image.offset))
    gains, offsets = np.broadcast_arrays(gains, offsets + offset)
    is_shifted_here = np.any(offset) or not np.any(offsets)
    site = operators.site(operator) if is_shifted_here else image.site
    return replace(image, site=site, gain=gains.tolist(), offset=offsets.tolist())


def _constant(value: Any) -> Any:
    """A number for each channel, or None if the value is not that, or not known by now."""
    while hasattr(value, "source") and operators.schema_name(value.source) == "_conditional__Split":
        value = value.source.inputs[0]
    if hasattr(value, "source"):
        given = operators.arguments(value.source)
        value = given.get("fdata") or given.get("idata")
    if value is None or not 1 <= np.size(value) <= 4:
        return None
    # A `types.Constant` of one number holds it as `value`.
    return np.array([getattr(each, "value", each) for each in np.ravel(value)], float)
