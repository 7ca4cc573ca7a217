"""ICC profiles, made on the spot."""

import pyvips
from imagecodecs import cms_profile

_PROPHOTO = [0.7347, 0.2653, 1, 0.1596, 0.8404, 1, 0.0366, 0.0001, 1]
PROFILES = {
    "prophoto": cms_profile("rgb", whitepoint=[0.3457, 0.3585, 1], primaries=_PROPHOTO, gamma=1.8),
    "p3": pyvips.Image.profile_load("p3"),
    "adobe": cms_profile("adobergb"),
    "grey": cms_profile("gray", whitepoint=[0.3457, 0.3585, 1], gamma=1.8),
}
