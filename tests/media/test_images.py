import io
import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image

import support
import tfpkg
from tfpkg import errors, media

PIXELS = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
GREY = PIXELS[..., 0]


def saved(picture, format="PNG", **options):
    file = io.BytesIO()
    picture = Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture
    picture.save(file, format, **options)
    return file.getvalue()


def tiff(samples, tags):
    """A TIFF of 6 by 4 pixels that Pillow would not write. By default it is 8-bit grey."""
    tags = {256: 6, 257: 4, 258: 8, 259: 1, 262: 1, 273: 8, 278: 4, 279: len(samples)} | tags
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, tags[tag]) for tag in sorted(tags))
    start = b"II*\0" + struct.pack("<I", 8 + len(samples))
    return start + samples + struct.pack("<H", len(tags)) + entries + bytes(4)


@pytest.fixture
def seen(load):
    """The RGB pixels that a model of any size gets for a file."""
    model = load([1, None, None, 3], "uint8")
    return lambda content: media.read(content, model)[0]


def test_pixels_are_normalised_as_the_metadata_says(load):
    model = load("colours")
    array = media.read(saved(PIXELS), model)
    assert (array.dtype, array.shape) == (np.float32, (1, 4, 6, 3))
    np.testing.assert_allclose(array[0], (PIXELS - np.array([100, 110, 120])) / 50, atol=1e-6)
    np.testing.assert_array_equal(model(array)["same"].ravel(), array.ravel())


@pytest.mark.parametrize(
    ("normalize", "expected"),
    [
        ((0, 1), PIXELS / 255),
        ([-1, 1], PIXELS / 127.5 - 1),
        ((0, 255), PIXELS),
        ("imagenet", (PIXELS / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]),
        (media.Normalization((1, 2, 3), (2,)), (PIXELS - np.array([1, 2, 3])) / 2),
    ],
)
def test_the_callers_range_comes_before_the_models(load, normalize, expected):
    array = media.read(saved(PIXELS), load("colours"), normalize=normalize)
    np.testing.assert_allclose(array[0], expected, atol=1e-5)


@pytest.mark.parametrize(
    "normalize",
    [(1, 1), (0, np.nan), (0, 1, 2), 255, "01", "auto", media.Normalization((0, 0), (1,))],
)
def test_a_range_that_means_nothing_is_refused(load, normalize):
    with pytest.raises(errors.InvalidArgumentError, match="cannot be normalised by"):
        media.read(saved(PIXELS), load("colours"), normalize=normalize)


@pytest.mark.parametrize("quantize", [False, True])
@pytest.mark.parametrize("what", [[1, 4, 6, 3], "int8_calibrated"])
def test_an_unknown_range_is_never_guessed(load, what, quantize):
    model = load(what, **{"quantize": quantize} if isinstance(what, str) else {})
    with pytest.raises(errors.InvalidArgumentError, match="--normalize"):
        media.read(saved(PIXELS), model)


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("uint8", PIXELS),
        ("int8", PIXELS.astype(int) - 128),
        ("uint8_halved", PIXELS),
    ],
)
def test_a_quantised_input_gets_the_same_integers_with_and_without_quantize(load, name, stored):
    raw, real = load(name), load(name, quantize=True)
    integers = media.read(saved(PIXELS), raw)
    np.testing.assert_array_equal(integers[0], stored)
    (scale,), (zero,), _ = raw.default_signature.inputs["x"].quantization
    reals = real(media.read(saved(PIXELS), real))["same"].ravel()
    np.testing.assert_allclose(reals / scale + zero, integers.ravel(), atol=1e-3)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ([None, 4, 6, 3], PIXELS[None]),
        ([4, 6, 3], PIXELS),
        ([None, None, 3], PIXELS),
        ([1, 3, 4, 6], PIXELS.transpose(2, 0, 1)[None]),
        ([3, 4, 6], PIXELS.transpose(2, 0, 1)),
        ([1, 4, 6, 1], GREY[None, ..., None]),
        ([None, 4, 6], GREY[None]),
        ([4, 6], GREY),
    ],
    ids=lambda value: str(value) if isinstance(value, list) else "",
)
def test_the_layout_follows_the_inputs_shape(load, shape, expected):
    content = saved(PIXELS if expected.size == PIXELS.size else GREY)
    np.testing.assert_array_equal(media.read(content, load(shape, "uint8")), expected, strict=True)


@pytest.mark.parametrize("shape", [[1, 784], [1, 8, 8, 4], [800], [1, 2, 8, 8, 3], None])
def test_an_input_that_is_no_picture_is_refused(load, shape):
    with pytest.raises(errors.InvalidArgumentError, match="which is not a picture"):
        media.read(saved(PIXELS), load(shape), normalize=(0, 1))


def test_fine_detail_is_averaged_when_a_picture_shrinks(load):
    stripes = np.tile(np.uint8([0, 255]), (300, 240))
    for format in ("PNG", "JPEG"):
        small = media.read(saved(stripes, format), load([4, 6], "uint8"))
        np.testing.assert_allclose(small, np.full((4, 6), 127.5), atol=2)


@pytest.mark.parametrize("format", ["PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize(
    ("orientation", "stored"),
    [
        (2, PIXELS[:, ::-1]),
        (3, PIXELS[::-1, ::-1]),
        (4, PIXELS[::-1]),
        (5, PIXELS.transpose(1, 0, 2)),
        (6, np.rot90(PIXELS)),
        (7, np.rot90(PIXELS)[:, ::-1]),
        (8, np.rot90(PIXELS, -1)),
    ],
    ids=range(2, 9),
)
def test_a_picture_is_turned_upright(seen, format, orientation, stored):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    np.testing.assert_array_equal(seen(saved(stored, format, exif=exif, lossless=True)), PIXELS)


def test_a_tag_of_the_wrong_type_does_not_stop_a_picture_from_turning(seen):
    orientation = b"\x01\x12\0\x03\0\0\0\x01\0\x06\0\0"
    text_as_resolution = b"\x01\x1a\0\x02\0\0\0\x03ab\0\0"
    exif = b"Exif\0\0MM\0*\0\0\0\x08\0\x02" + orientation + text_as_resolution + bytes(4)
    np.testing.assert_array_equal(seen(saved(np.rot90(PIXELS), exif=exif)), PIXELS)


def test_a_large_sideways_photograph_is_upright_at_the_models_size(load):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    upright = np.zeros((400, 600), np.uint8)
    upright[:200] = 255
    small = media.read(saved(np.rot90(upright), "JPEG", exif=exif), load([4, 6], "uint8"))
    np.testing.assert_allclose(small[[0, 3]], [[255] * 6, [0] * 6], atol=2)


THREE_GREYS = np.repeat(GREY[..., None], 3, 2)
DEEP = GREY.astype(np.uint16) * 257
TWELVE_BITS = b"".join(
    (a << 12 | b).to_bytes(3) for a, b in (GREY.astype(int) * 4095 // 255).reshape(-1, 2).tolist()
)
SAME_PICTURES = {
    "grey": (saved(GREY), THREE_GREYS),
    "palette": (saved(Image.fromarray(PIXELS).quantize(24), "GIF"), PIXELS),
    "opaque": (saved(Image.fromarray(PIXELS).convert("RGBA")), PIXELS),
    "cmyk": (saved(Image.fromarray(PIXELS).convert("CMYK"), "TIFF"), PIXELS),
    "16-bit png": (saved(DEEP), THREE_GREYS),
    "16-bit big-endian tiff": (saved(DEEP.astype(">u2"), "TIFF"), THREE_GREYS),
    "16-bit pgm": (b"P5 6 4 65535\n" + DEEP.astype(">u2").tobytes(), THREE_GREYS),
    "12-bit tiff": (tiff(TWELVE_BITS, {258: 12}), THREE_GREYS),
    "16-bit negative": (tiff((~DEEP).astype("<u2").tobytes(), {258: 16, 262: 0}), THREE_GREYS),
    "one bit": (saved(GREY > 127), (THREE_GREYS > 127) * 255),
    "bmp": (saved(PIXELS, "BMP"), PIXELS),
}


@pytest.mark.parametrize("name", SAME_PICTURES)
def test_every_colour_mode_gives_what_is_displayed(seen, name):
    content, displayed = SAME_PICTURES[name]
    np.testing.assert_array_equal(seen(content), displayed)


def test_a_cmyk_jpeg_is_not_inverted(seen):
    red = Image.new("CMYK", (8, 8), (0, 255, 255, 0))
    np.testing.assert_allclose(seen(saved(red, "JPEG"))[0, 0], [255, 0, 0], atol=2)


@pytest.mark.parametrize(
    ("content", "grey"),
    [
        (saved(np.uint8([[[0, 0, 0, 0]]])), 255),
        (saved(np.uint8([[[0, 51]]])), 204),
        (saved(Image.new("P", (1, 1)), transparency=0), 255),
        (saved(np.uint16([[700]]), transparency=700), 255),
    ],
    ids=["rgba", "grey and alpha", "palette", "16-bit"],
)
def test_what_is_transparent_is_white(seen, content, grey):
    assert seen(content).tolist() == [[[grey] * 3]]


BAD_FILES = {
    "empty": (b"", "is empty"),
    "text": (b"<html>", "not a picture or a sound"),
    "cut": (saved(PIXELS, "JPEG")[:-40], "truncated"),
    "header": (b"\x89PNG\r\n\x1a\nrubbish", "header is damaged"),
    "floats": (saved(GREY.astype(np.float32), "TIFF"), "no fixed range"),
    "heic": (b"\0\0\0\x18ftypheic\0\0\0\0", "HEIC; save it as JPEG"),
    "enormous": (b"P5 60000 60000 255\n", "over the limit of 67,108,864 pixels"),
    "large": (b"P5 8192 8193 255\n", "over the limit of 67,108,864 pixels"),
    "signed": (tiff(GREY.tobytes(), {339: 2}), "no fixed range"),
    "preview": (tiff(GREY.tobytes(), {254: 1}), "is a preview"),
    "few strips": (tiff(GREY.tobytes(), {257: 8}), "fewer rows than its header"),
    "one plane": (tiff(bytes(72), {262: 2, 277: 3, 284: 2}), "fewer rows than its header"),
    "planes": (tiff(bytes(144), {258: 16, 262: 2, 277: 3, 284: 2}), "in planes"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_named_with_its_cause(load, tmp_path, name):
    content, cause = BAD_FILES[name]
    (tmp_path / "photo.jpg").write_bytes(content)
    with pytest.raises(errors.InvalidArgumentError, match=rf"photo\.jpg.*{cause}"):
        media.read(tmp_path / "photo.jpg", load("colours"))


def png(pixels, depth, interlaced, lacking=0):
    """A well-formed PNG of black and white, but for some rows of data."""
    adam7 = [pixels[::8, ::8], pixels[::8, 4::8], pixels[4::8, ::4], pixels[::4, 2::4]]
    adam7 += [pixels[2::4, ::2], pixels[::2, 1::2], pixels[1::2]]
    rows = [row for part in (adam7 if interlaced else [pixels]) for row in part if row.size]
    lines = [b"\0" + np.packbits(np.repeat(row, depth)).tobytes() for row in rows]
    data = zlib.compress(b"".join(lines[: len(lines) - lacking]))
    height, width, channels = pixels.shape
    colour_type = {1: 0, 2: 4, 3: 2, 4: 6}[channels]
    chunks = [b"IHDR" + struct.pack(">II5B", width, height, depth, colour_type, 0, 0, interlaced)]
    chunks += [b"IDAT" + data[:3], b"IDAT", b"IDAT" + data[3:], b"IEND"]
    framed = ((len(each) - 4).to_bytes(4) + each + zlib.crc32(each).to_bytes(4) for each in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


@pytest.mark.parametrize("interlaced", [False, True])
@pytest.mark.parametrize(("depth", "channels"), [(1, 1), (4, 1), (8, 2), (8, 3), (16, 1), (16, 4)])
def test_a_png_that_ends_cleanly_but_too_soon_is_refused(seen, depth, channels, interlaced):
    for size in [(2, 1), (2, 2), (5, 3), (9, 17)]:
        pixels = np.ones((*size, channels), bool)
        pixels[-1] = False  # As a row that is missing would be.
        assert seen(png(pixels, depth, interlaced))[:-1].min() == 255
        with pytest.raises(errors.InvalidArgumentError, match="fewer rows"):
            seen(png(pixels, depth, interlaced, lacking=1))


def test_a_source_is_a_path_or_bytes_or_an_open_file(load, tmp_path):
    model, path = load("uint8"), tmp_path / "no suffix"
    path.write_bytes(saved(PIXELS))
    with path.open("rb") as file:
        for source in (path, str(path), bytearray(saved(PIXELS)), file):
            np.testing.assert_array_equal(media.read(source, model)[0], PIXELS)
    with pytest.raises(errors.InvalidArgumentError, match=r"absent\.png: No such file"):
        media.read(tmp_path / "absent.png", model)
    with pytest.raises(errors.InvalidTypeError, match="a path, bytes or a file"):
        media.read(7, model)
    with pytest.raises(errors.InvalidTypeError, match=r"comes from tfpkg\.load"):
        media.read(path, "model.tflite")


def test_one_of_several_inputs_must_be_named():
    with (
        tfpkg.load(support.lite_model("signatures"), signature="add") as model,
        pytest.raises(errors.InvalidArgumentError, match=r"input= one of .*\['a', 'b'\]"),
    ):
        media.read(saved(PIXELS), model)


def test_a_public_model_reads_its_own_sample_pictures(shared_models):
    folder = shared_models / "tflite"
    with tfpkg.load(folder / "micro_trained_lstm_int8.tflite", state="reset") as model:
        pictures = (media.read(folder / f"inputs/mnist_sample{n}.png", model) for n in range(10))
        digits = [next(iter(model(picture).values())).argmax() for picture in pictures]
    assert digits == list(range(10))


def test_without_the_extra_the_error_names_it():
    code = """
        import sys, tfpkg
        sys.modules["PIL"] = None
        try:
            tfpkg.media.read("images/two.png", tfpkg.load("digits.tflite"))
        except tfpkg.errors.Error as error:
            print(isinstance(error, ImportError), error)
    """
    printed = support.run_python(code, cwd=support.ROOT / "examples").stdout
    assert printed.startswith("True reading pictures and sound needs the extra tfpkg[media]")
