"""Which files are pictures, and in what format. The first bytes decide, since names often mislead."""

import re
from contextlib import suppress
from pathlib import Path

_HEAD = 128  # Bytes.

# Each one's signature and suffixes. Most raw files begin as any TIFF does, and are told apart by their directories.
_FORMATS = {
    "JPEG": (rb"\xff\xd8\xff", ".jpg .jpeg .jpe .jfif .jif .mpo"),
    "PNG": (rb"\x89PNG\r\n\x1a\n", ".png .apng"),
    "raw": (
        rb"II\*\0....(CR\x02|IIII)|IIR[OS]\x08\0|MMOR\0\0|IIU\0|FUJIFILMCCD-RAW|....ftypcrx |II....HEAPCCDR|\0MRM|FOVb",
        ".3fr .arq .arw .cr2 .cr3 .crw .dcr .dcs .dng .erf .fff .gpr .iiq .k25 .kdc .mdc .mef .mos .mrw .nef .nrw "
        ".orf .ori .pef .raf .rw2 .rwl .sr2 .srf .srw .x3f",
    ),
    "TIFF": (rb"II[*+]\0|MM\0[*+]", ".tif .tiff .btf"),
    "WebP": (rb"RIFF....WEBP", ".webp"),
    "AVIF": (rb"....ftyp(avi[fs]|(mif1|msf1)(....){1,8}?avi[fs])", ".avif"),
    "HEIC": (rb"....ftyp(he[iv][cxms]|mif[12]|msf1)", ".heic .heif .hif"),
    "BMP": (rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0", ".bmp"),
    "GIF": (rb"GIF8[79]a", ".gif"),
    "PPM": (rb"P[1-6]\s+(#|\d+\s+\d)", ".ppm .pgm .pbm .pnm"),
    "JPEG 2000": (rb"\0\0\0\x0cjP  \r\n\x87\n|\xff\x4f\xff\x51", ".jp2 .j2k .j2c .jpf .jpx"),
    "QOI": (rb"qoif", ".qoi"),
    # Known only so that they are refused by name, and not passed over.
    "JPEG XL": (rb"\xff\x0a|\0\0\0\x0cJXL \r\n\x87\n", ".jxl"),
    "OpenEXR": (rb"v/1\x01", ".exr"),
    "Radiance HDR": (rb"#\?(RADIANCE|RGBE)", ""),
    "PFM": (rb"P[Ff]\s+\d+\s+\d", ".pfm"),
    # It has no signature, so this is what its header can hold.
    "TGA": (
        rb".(\0[\x02\x03\x0a\x0b]\0{5}|\x01[\x01\x09]\0\0..[\x0f\x10\x18\x20]).{8}[\x01\x08\x0f\x10\x18\x20][\0-\x3f]",
        ".tga",
    ),
}
_SIGNATURES = {name: re.compile(signature, re.DOTALL) for name, (signature, _) in _FORMATS.items()}
_SUFFIXES_OF = {name: tuple(suffixes.split()) for name, (_, suffixes) in _FORMATS.items()}
SUFFIXES = tuple(suffix for suffixes in _SUFFIXES_OF.values() for suffix in suffixes)
RAW_SUFFIXES = _SUFFIXES_OF["raw"]
_PREVIEW = ".thm"  # A small JPEG that cameras put beside a video or a raw file.


def format_of(data: bytes) -> str | None:
    return next((name for name, signature in _SIGNATURES.items() if signature.match(data, 0, _HEAD)), None)


def format_at(path: Path) -> str | None:
    """None too for what cannot be opened, which whoever reads it will report."""
    with suppress(OSError):
        if path.is_file():  # A pipe would never answer.
            with path.open("rb") as file:
                return format_of(file.read(_HEAD))
    return None


def is_picture(path: Path) -> bool:
    """Whether it is named as one, even if damaged, or begins as one."""
    suffix = path.suffix.lower()
    return suffix in SUFFIXES or (suffix != _PREVIEW and format_at(path) is not None)


def true_suffix(data: bytes, path: Path) -> str:
    """The file's own, unless its content belies that."""
    suffix, name = path.suffix.lower(), format_of(data)
    return _SUFFIXES_OF[name][0] if name and suffix not in _SUFFIXES_OF[name] else suffix
