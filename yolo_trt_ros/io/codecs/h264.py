"""Notices lost H.264 packets by the frames' numbers (ITU-T H.264, 7.3.2.1 and 7.4.3).

FFmpeg hides such a loss, and paints the next frames over the wrong picture.
"""

from __future__ import annotations

SLICE, KEY_SLICE, SEQUENCE_PARAMETERS = 1, 5, 7
_PROFILES_WITH_CHROMA_FORMAT = (44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244)


class _Bits:
    """Raises ValueError at the end of the data."""

    def __init__(self, data: bytes) -> None:
        self._text = "".join(f"{byte:08b}" for byte in data.replace(b"\0\0\3", b"\0\0"))

    def fixed(self, count: int) -> int:
        head, self._text = self._text[:count], self._text[count:]
        return int(head, 2)

    def golomb(self) -> int:
        return self.fixed(2 * self._text.index("1") + 1) - 1

    def skip_scaling_list(self, length: int) -> None:
        scale = 8
        for _ in range(length):
            code = self.golomb()
            scale = (scale + ((code + 1) // 2 if code % 2 else -code // 2)) % 256
            if not scale:
                return


def _place_of_frame_number(bits: _Bits) -> tuple[bool, int]:
    """Whether a colour plane's id comes before it, and its length in bits."""
    profile, _, _, has_planes = bits.fixed(8), bits.fixed(16), bits.golomb(), False
    if profile in _PROFILES_WITH_CHROMA_FORMAT:
        is_444 = bits.golomb() == 3
        has_planes = is_444 and bool(bits.fixed(1))
        bits.golomb(), bits.golomb(), bits.fixed(1)  # bit depths, lossless
        for index in range((12 if is_444 else 8) * bits.fixed(1)):
            if bits.fixed(1):
                bits.skip_scaling_list(16 if index < 6 else 64)
    return has_planes, min(bits.golomb(), 12) + 4


def _may_have_fields(bits: _Bits) -> bool:
    """From what follows the length of the frame number."""
    if (order := bits.golomb()) == 0:
        bits.golomb()
    elif order == 1:
        bits.fixed(1), bits.golomb(), bits.golomb()
        for _ in range(bits.golomb()):
            bits.golomb()
    bits.golomb(), bits.fixed(1), bits.golomb(), bits.golomb()  # references, gaps, width, height
    return not bits.fixed(1)


class FrameNumbers:
    def __init__(self) -> None:
        self._has_planes, self._length, self._may_repeat = False, 0, False
        self._last: int | None = None
        self.number = 0  # the newest frame's. It is 0 at a key frame, and runs in a circle

    @property
    def circle(self) -> int:
        return 1 << (self._length or 16)

    def shows_loss(self, unit: bytes) -> bool:
        """Give it each packet's NAL units up to its first slice. Damage counts as a loss."""
        kind, is_referred_to = unit[0] & 31, unit[0] >> 5
        try:
            if kind == SEQUENCE_PARAMETERS:
                self._has_planes, self._length = _place_of_frame_number(bits := _Bits(unit[1:]))
                self._may_repeat = _may_have_fields(bits)
            if kind not in (SLICE, KEY_SLICE) or not self._length:
                return False
            bits = _Bits(unit[1:16])
            first_block, _, _ = bits.golomb(), bits.golomb(), bits.golomb()  # type, parameter set
            self.number = bits.fixed(2 * self._has_planes + self._length) % self.circle
        except ValueError:
            return True
        last, self._last = self._last, self.number if is_referred_to else self._last
        # Only the second field of a frame, or a further slice, repeats its number.
        steps = (0, 1) if self._may_repeat or first_block else (1,)
        return (
            kind == SLICE and last is not None and (self.number - last) % self.circle not in steps
        )
