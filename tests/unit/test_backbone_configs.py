import pytest

from dalisuite.formats.backbones import BACKBONES, Unfollowed

VIT = {"hidden_size": 8, "num_attention_heads": 2, "layer_norm_eps": 1e-6, "num_hidden_layers": 1}
PROCESSOR = {"size": {"height": 32, "width": 32}, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}


def vit(**settings):
    return BACKBONES["vit"].describe(VIT, lambda _: PROCESSOR | settings)


def test_a_vit_is_refused_only_for_a_centre_crop_that_cuts_something_off():
    smaller = {"height": 28, "width": 28}
    assert vit(do_center_crop=False, crop_size=smaller).crop == 32
    assert vit(do_center_crop=True, crop_size=PROCESSOR["size"]).crop == 32
    with pytest.raises(Unfollowed, match="crop_size"):
        vit(do_center_crop=True, crop_size=smaller)
