"""The demo that needs no download: distorted letters, and handwritten digits as another domain."""

from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from fewmany.datasets.collection import Collection
from fewmany.datasets.images import square
from fewmany.runtime.settings import Split

# One of each shape: Greek Α and Cyrillic А would be the class A again, and so would a small c be C.
LETTERS = (
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabdefghijmnqrtyΓΔΘΛΞΠΣΦΨΩβδεζλμξπσς"
    "БДЖИЦЧШЪЫЭЮЯЂЉЊЏÆÐØÞæðħŁŊŒđÇĦŦ&@§¶£¥?%#"
)
FONTS = ("DejaVuSans", "DejaVuSansMono", "DejaVuSerif", "STIXGeneral")
CANVAS = 64


def draw_glyphs(per_class: int, size: int) -> Collection:
    """100 letters in matplotlib's 16 text fonts, split 64, 16 and 20 by a fixed shuffle."""
    import matplotlib

    folder = Path(matplotlib.get_data_path()) / "fonts" / "ttf"
    styles = ("", "-Bold*", "-Oblique", "-Italic", "Bol", "BolIta", "Italic")
    fonts = sorted(
        f for name in FONTS for style in styles for f in folder.glob(f"{name}{style}.ttf")
    )
    labels = [letter for letter in LETTERS for _ in range(per_class)]

    def load(index: int) -> np.ndarray:
        letter, copy = labels[index], index % per_class
        rng = np.random.default_rng([ord(letter), copy])
        return _distort(_draw(letter, fonts[copy % len(fonts)]), size, rng)

    shares: list[Split] = ["base"] * 64
    shares += ["validation"] * 16
    shares += ["novel"] * 20
    shuffled = [LETTERS[index] for index in np.random.default_rng(0).permutation(len(LETTERS))]
    names = [f"{letter} {index % per_class}" for index, letter in enumerate(labels)]
    return Collection(names, labels, dict(zip(shuffled, shares, strict=True)), load)


@cache
def _draw(letter: str, font: Path) -> Image.Image:
    canvas = Image.new("L", (2 * CANVAS, 2 * CANVAS))
    face = ImageFont.truetype(font, CANVAS)
    ImageDraw.Draw(canvas).text((CANVAS, CANVAS), letter, 255, face, anchor="mm")
    ink = canvas.crop(canvas.getbbox())
    side = int(1.4 * max(ink.size))
    left, top = (ink.width - side) // 2, (ink.height - side) // 2
    return ink.crop((left, top, left + side, top + side)).resize((CANVAS, CANVAS))


def _distort(glyph: Image.Image, size: int, rng: np.random.Generator) -> np.ndarray:
    """Turn, stretch and shift the glyph, bend it on a 2 by 2 mesh, and add noise."""
    angle = rng.normal(0, 0.25)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    grid = np.stack(np.meshgrid([-1, 0, 1], [-1, 0, 1], indexing="ij"), axis=-1)
    bent = grid @ (turn + rng.normal(0, 0.12, (2, 2))) + rng.normal(0, 0.08, 2)
    source = (bent + rng.normal(0, 0.12, grid.shape) + 1) * CANVAS / 2
    half = CANVAS // 2
    mesh = [
        (
            (x * half, y * half, (x + 1) * half, (y + 1) * half),
            source[[x, x, x + 1, x + 1], [y, y + 1, y + 1, y]].ravel().tolist(),
        )
        for x in (0, 1)
        for y in (0, 1)
    ]
    warped = glyph.transform(glyph.size, Image.Transform.MESH, mesh, Image.Resampling.BILINEAR)
    noisy = square(warped, size) * rng.uniform(0.6, 1) + rng.normal(0, 16, (size, size, 1))
    return noisy.clip(0, 255).astype(np.uint8)


def read_digits(size: int) -> Collection:
    """scikit-learn's 1,797 handwritten digits (Alpaydin and Kaynak, 1998), all novel."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    images = np.pad(digits.images * (255 / 16), ((0, 0), (2, 2), (2, 2))).astype(np.uint8)
    labels = [str(digit) for digit in digits.target]
    return Collection(
        names=[f"digit {index}" for index in range(len(labels))],
        labels=labels,
        splits=dict.fromkeys(labels, "novel"),
        load=lambda index: square(Image.fromarray(images[index]), size),
    )
