"""Pixels that only their place shows to be bad: dead columns, and a border of zeros around water that is zero too."""

import numpy as np

from unmix.data.cube import Cube
from unmix.data.grid import Window
from unmix.prepare.pixel_sample import PixelSample, has_spectrum
from unmix.prepare.screening.bad_pixels import NEARLY_BLACK
from unmix.prepare.screening.rules import ScreeningRules
from unmix.utils.arrays import Array, Bools
from unmix.utils.workers import Workers

STRIP_ROWS, FEWEST_ROWS, STRIP_VALUES = 24, 8, 4_000_000
WIDEST_DEAD_RUN = 4
FILL_RUN = 7  # so many black pixels in a straight line are no chance
SHORE = 2  # a black pixel of water has a nearly black one so close


def find_dead_columns(cube: Cube, screen: ScreeningRules, sample: PixelSample) -> Bools | None:
    """Columns in which a detector gives one value all the way down, while those beside it do not.

    A strip of rows suggests them, and the sample, which covers the whole height, must agree.
    """
    rows, cols, bands = cube.shape
    if rows < FEWEST_ROWS or not len(sample):
        return None
    sample_rows, sample_cols = np.divmod(sample.index, cols)
    height = min(rows, STRIP_ROWS)
    top = int(np.clip(np.median(sample_rows) - height // 2, 0, rows - height))
    width, dead = max(STRIP_VALUES // (height * bands), 64), np.zeros(cols, bool)
    for left in range(0, cols, width):
        strip = cube.read_stored(Window(top, left, height, min(width, cols - left)))
        for col, band in _stuck_elements(strip, screen):
            if (sample.stored[sample_cols == left + col, band] == strip[0, col, band]).all():
                dead[left + col] = True
    return dead if dead.any() else None


def _stuck_elements(strip: Array, screen: ScreeningRules) -> list[tuple[int, int]]:
    constant = (strip == strip[0]).all(axis=0) & screen.used & ~screen.is_missing(strip[0])
    # A column that is constant in many bands is a material without noise, or water that was clipped; or it is flat.
    is_flat = (strip[0][:, screen.used] == strip[0][:, screen.used][:, :1]).all(axis=1)
    suspects = constant & ((constant.sum(axis=1) <= max(1, screen.used.sum() / 4)) | is_flat)[:, None]
    stuck = []
    for col in np.flatnonzero(suspects.any(axis=1)):
        if not is_flat[col] and not has_spectrum(strip[:, col], screen).all():
            continue
        for band in np.flatnonzero(suspects[col])[: 1 if is_flat[col] else None]:
            if _stands_out(strip[..., band], constant[:, band], int(col)):
                stuck.append((int(col), int(band)))
                break
    return stuck


def _stands_out(plane: Array, constant: Bools, col: int) -> bool:
    """Whether the columns to either side vary, and seldom have this one's value."""
    for side in (range(col - 1, -1, -1), range(col + 1, len(constant))):
        varying = [other for other in side[:WIDEST_DEAD_RUN] if not constant[other]]
        if varying and np.mean(plane[:, varying[0]] == plane[0, col]) > 0.2:
            return False
        if not varying and len(side) >= WIDEST_DEAD_RUN:
            return False
    return not constant.all()


def find_black_fill(cube: Cube, screen: ScreeningRules, workers: Workers) -> Array | None:
    """One bit for each pixel that is zero in every band and is no water, from a pass over the whole cube.

    Such water lies scattered among pixels that are zero in most bands. Fill comes in lines and blocks, or on land.
    """
    (rows, cols), windows = cube.grid.shape, cube.blocks(workers.block_pixels)
    black, nearly = np.zeros((2, rows, -(-cols // 8)), np.uint8)
    found = workers.map(_black_in_block, (cube, screen), windows, "Telling water from fill", cube.bytes_in(windows))
    for window, masks in zip(windows, found, strict=True):
        for packed, mask in zip((black, nearly), masks, strict=True):
            bits = np.packbits(np.pad(mask, ((0, 0), (window.col % 8, 0))), axis=1)
            packed[window.slices[0], window.col // 8 : window.col // 8 + bits.shape[1]] |= bits

    images = (packed.reshape(-1, cube.image_height, packed.shape[1]) for packed in (black, nearly))
    fill = np.concatenate([_fill_among(own, dark, cols) for own, dark in zip(*images, strict=True)])
    return fill if fill.any() else None


def _fill_among(black: Array, nearly: Array, cols: int) -> Array:
    """For one image, a strip at a time. All three are packed into bits."""
    from scipy.ndimage import maximum_filter

    fill, step = np.zeros_like(black), max(64, STRIP_VALUES // cols)
    for top in range(0, len(black), step):
        if not black[top : top + step].any():
            continue
        start = max(top - FILL_RUN, 0)
        own, dark = (np.unpackbits(p[start : top + step + FILL_RUN], axis=1, count=cols) for p in (black, nearly))
        in_line = _in_run(own, (FILL_RUN, 1)) | _in_run(own, (1, FILL_RUN))
        is_fill = own & (in_line | (1 - maximum_filter(dark, 2 * SHORE + 1, mode="constant")))
        fill[top : top + step] = np.packbits(is_fill[top - start : top - start + step], axis=1)
    return fill


def _in_run(black: Array, size: tuple[int, int]) -> Array:
    from scipy.ndimage import grey_opening

    return np.asarray(grey_opening(black, size, mode="constant"))


def _black_in_block(shared: tuple[Cube, ScreeningRules], window: Window) -> tuple[Bools, Bools]:
    cube, screen = shared
    stored, used = cube.read_stored(window), np.flatnonzero(screen.used)
    # A pixel that is zero in most bands is zero in one of a few.
    suspects = (stored[..., used[np.linspace(0, len(used) - 1, 7).astype(int)]] == 0).any(axis=2)
    zero_share = np.zeros(suspects.shape)
    zero_share[suspects] = (stored[suspects][:, used] == 0).mean(axis=1)
    return zero_share == 1, (zero_share > NEARLY_BLACK) & (zero_share < 1)
