"""What a frame's colours mean, and how HDR and wide gamuts become BT.709."""

import av
from av.video.reformatter import ColorPrimaries, ColorTrc

from pipeline.video.filters import Fork, Step

# FFmpeg's AVColorSpace, which PyAV has no names for.
_BT709, _BT601, _BT2020, _UNTAGGED = 1, 6, 9, (0, 2, 3)

# From the signal to light, as a share of 1000 nits (BT.2100).
_HLG = "if(lte(V,0.5),V*V/3,(exp((V-0.55991073)/0.17883277)+0.28466892)/12)"
_PQ = "10*pow(max(pow(V,1/78.84375)-0.8359375,0)/(18.8515625-18.6875*pow(V,1/78.84375)),1/0.15930176)"
_LUMINANCE = (0.2627, 0.6780, 0.0593)

_WHITE = 0.203  # BT.2408's reference white.
_KNEE = 0.6  # Light up to this share of white is kept. The rest bends towards white, so highlights keep detail.
_ABOVE = f"max(V/{_WHITE}-{_KNEE},0)"
_TONE_MAP = f"pow(min(V/{_WHITE},{_KNEE})+{_ABOVE}/(1+{_ABOVE}/{1 - _KNEE}),1/2.4)"

# From linear RGB to linear BT.709.
_GAMUTS: dict[int, tuple[float, ...]] = {
    ColorPrimaries.BT2020: (1.6605, -0.5876, -0.0729, -0.1246, 1.1329, -0.0083, -0.0182, -0.1006, 1.1188),
    ColorPrimaries.SMPTE432: (1.2249, -0.2249, 0, -0.0421, 1.0421, 0, -0.0196, -0.0786, 1.0982),
}


def guess_tags(frame: av.VideoFrame) -> None:
    """Players take untagged HD for BT.709, where FFmpeg takes everything for BT.601."""
    hdr = frame.color_trc in (ColorTrc.ARIB_STD_B67, ColorTrc.SMPTE2084)
    if frame.colorspace in _UNTAGGED and not (frame.format.is_rgb or frame.format.has_palette):
        hd = max(frame.width, frame.height) >= 1280 or min(frame.width, frame.height) > 576
        frame.colorspace = _BT2020 if hdr else _BT709 if hd else _BT601
    if frame.color_primaries == ColorPrimaries.UNSPECIFIED and frame.colorspace == _BT2020:
        frame.color_primaries = ColorPrimaries.BT2020


def to_standard(frame: av.VideoFrame) -> list[Step]:
    """Filters on 16-bit RGB; none for most videos.

    swscale can do this too, but spends seconds on a table for each clip, and either clips or dims the highlights.
    """
    gamut = [_mix(_GAMUTS[frame.color_primaries])] if frame.color_primaries in _GAMUTS else []
    if frame.color_trc == ColorTrc.ARIB_STD_B67:
        # HLG holds the scene's light, which a display multiplies by a power of its luminance.
        display = Fork([_mix(_LUMINANCE * 3), _table("pow(V,0.2)")], "blend=all_mode=multiply")
        return [_table(_HLG), display, *gamut, _table(_TONE_MAP)]
    if frame.color_trc == ColorTrc.SMPTE2084:
        return [_table(_PQ), *gamut, _table(_TONE_MAP)]
    return [_table("pow(V,2.4)"), *gamut, _table("pow(V,1/2.4)")] if gamut else []


def _table(formula: str) -> str:
    """`formula` maps V, from 0 to 1, to the same range."""
    return "lutrgb=" + ":".join(f"{channel}=0.5+maxval*{formula.replace('V', '(val/maxval)')}" for channel in "rgb")


def _mix(matrix: tuple[float, ...]) -> str:
    names = (out + source for out in "rgb" for source in "rgb")
    return "colorchannelmixer=" + ":".join(f"{name}={weight}" for name, weight in zip(names, matrix, strict=True))
