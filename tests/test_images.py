"""A picture gives the result of its clean copy, however it was saved."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from fewmany.datasets.folders import find_images, read_tree
from fewmany.datasets.images import decode
from fewmany.runtime.errors import FewmanyError
from helpers import picture, write_tree

CLEAN = picture(1, size=(96, 64))


@pytest.fixture
def saved(tmp_path):
    def save_and_decode(image, name, kind=None, **options):
        image.save(tmp_path / name, kind, **options)
        return decode(tmp_path / name, 32).astype(int)

    return save_and_decode


@pytest.mark.parametrize(
    ("name", "kind", "mode", "options", "tolerance"),
    [
        ("a.JPG", "JPEG", "RGB", {"quality": 98, "subsampling": 0}, 2),
        ("a.heic", "HEIF", "RGB", {"quality": 95}, 3),
        ("a.webp", "WEBP", "RGB", {"lossless": True}, 0),
        ("a.tiff", "TIFF", "RGB", {}, 0),
        ("a.bmp", "BMP", "RGB", {}, 0),
        ("really a png.jpg", "PNG", "RGB", {}, 0),
        ("no extension", "PNG", "RGBA", {}, 0),
        ("cmyk.jpg", "JPEG", "CMYK", {"quality": 98}, 2),
        ("cmyk.tif", "TIFF", "CMYK", {}, 0),
        ("palette.png", "PNG", "P", {}, 4),
    ],
)
def test_any_format_and_mode(saved, name, kind, mode, options, tolerance):
    assert (
        np.abs(saved(CLEAN.convert(mode), name, kind, **options) - saved(CLEAN, "clean.png")).mean()
        <= tolerance
    )


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.heic", "a.tiff"])
@pytest.mark.parametrize(
    ("orientation", "stored"),
    [(6, Image.ROTATE_90), (8, Image.ROTATE_270), (2, Image.FLIP_LEFT_RIGHT)],
)
def test_a_phone_photo_is_turned_upright(saved, name, orientation, stored):
    exif = Image.Exif()
    exif[0x0112] = orientation
    assert (
        np.abs(
            saved(CLEAN.transpose(stored), name, exif=exif.tobytes()) - saved(CLEAN, "clean.png")
        ).mean()
        < 5
    )


def test_grey_at_any_depth(saved):
    grey = CLEAN.convert("L")
    expected, values = saved(grey.convert("RGB"), "clean.png"), np.asarray(grey)
    deep = Image.fromarray(values.astype(np.uint16) * 257)
    real = Image.fromarray(values.astype(np.float32) / 255)
    for image, name in (
        (grey, "8.png"),
        (deep, "16.png"),
        (deep, "16.tif"),
        (deep, "16.pgm"),
        (real, "32.tif"),
    ):
        np.testing.assert_array_equal(saved(image, name), expected)


def test_what_is_transparent_is_white(saved):
    clear, white = CLEAN.convert("RGBA"), CLEAN.copy()
    clear.paste((9, 200, 9, 0), (0, 0, 48, 64))
    white.paste("white", (0, 0, 48, 64))
    np.testing.assert_array_equal(saved(clear, "clear.png"), saved(white, "white.png"))


@pytest.mark.parametrize("side", [17_000, 60_000])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_a_huge_picture_is_refused_by_its_header(tmp_path, side):
    CLEAN.save(tmp_path / "huge.png")
    content = bytearray((tmp_path / "huge.png").read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "huge.png").write_bytes(content)
    with pytest.raises(FewmanyError, match=r"huge\.png is past the limit of 256,000,000 pixels"):
        decode(tmp_path / "huge.png", 32)


@pytest.mark.parametrize("kept", [0, 20, 700])
def test_a_cut_off_file_is_named(tmp_path, kept):
    CLEAN.save(tmp_path / "cut.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "cut.jpg").read_bytes()[:kept])
    with pytest.raises(FewmanyError, match=r"cut\.jpg cannot be read"):
        decode(tmp_path / "cut.jpg", 32)


def test_a_tree_skips_litter_follows_links_and_survives_loops(tmp_path):
    root = write_tree(tmp_path / "root", ["10", "NA", "猫 の写真", "cafe\u0301"], 1)
    (root / "linked").symlink_to(write_tree(tmp_path / "elsewhere", ["x"], 1) / "x")
    (root / "NA/loop").symlink_to(root)
    write_tree(root, [".ipynb_checkpoints", "10/.ipynb_checkpoints", "__MACOSX"], 1)
    for name in (".DS_Store", "10/._0.png", "10/Thumbs.db", "10/notes.txt", "README"):
        (root / name).write_text("litter")
    CLEAN.save(root / "10/photo.dat", "JPEG")
    found = [(path.name, label) for path, label in read_tree(root)]
    assert found == [
        ("0.png", "10"),
        ("photo.dat", "10"),
        ("0.png", "NA"),
        ("0.png", "café"),
        ("0.png", "linked"),
        ("0.png", "猫 の写真"),
    ]
    assert len(find_images(root)) == 6


def test_an_empty_class_and_a_loose_image_are_named(tmp_path):
    root = write_tree(tmp_path, ["cat", "dog"], 1)
    (root / "owl").mkdir()
    (root / "owl/.DS_Store").touch()
    with pytest.raises(FewmanyError, match=r"hold no images: .*owl"):
        read_tree(root)
    CLEAN.save(root / "stray.png")
    with pytest.raises(FewmanyError, match=r"no class's folder: .*stray\.png"):
        read_tree(root)
