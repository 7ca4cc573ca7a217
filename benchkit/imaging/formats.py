"""Which files are pictures, and in what format. The first bytes decide, since names often mislead."""

import re
from pathlib import Path

HEAD = 128  # Bytes that `format_of` looks at.

_RAW_SUFFIXES = (
    ".3fr .arq .arw .cr2 .cr3 .crw .dcr .dcs .dng .erf .fff .gpr .iiq .k25 .kdc .mdc .mef .mos .mrw .nef .nrw .orf "
    ".ori .pef .raf .rw2 .rwl .sr2 .srf .srw .x3f"
)
_OTHER_SUFFIXES = (
    ".jpg .jpeg .jpe .jfif .jif .mpo .png .apng .tif .tiff .btf .webp .bmp .dib .avif .heic .heif .hif .gif "
    ".ppm .pgm .pbm .pnm .jp2 .j2k .j2c .jpf .jpx .jxl .psd .qoi .tga"
)
RAW_SUFFIXES = tuple(_RAW_SUFFIXES.split())
SUFFIXES = (*_OTHER_SUFFIXES.split(), *RAW_SUFFIXES)
_PREVIEW_SUFFIXES = (".thm",)  # A small JPEG that cameras put beside a video or a raw file.

# The first that matches. Most raw files begin as any TIFF does, and are told apart by their directories.
_SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "raw": rb"II\*\0....CR\x02|IIR[OS]\x08\0|MMOR\0\0|IIU\0|FUJIFILMCCD-RAW|....ftypcrx |II....HEAPCCDR|\0MRM|FOVb",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "WebP": rb"RIFF....WEBP",
    "AVIF": rb"....ftyp(avi[fs]|(mif1|msf1)(....){1,8}?avi[fs])",
    "HEIC": rb"....ftyp(he[iv][cxms]|mif[12]|msf1)",
    "BMP": rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0",
    "GIF": rb"GIF8[79]a",
    "PPM": rb"P[1-6]\s+(#|\d+\s+\d)",
    "JPEG 2000": rb"\0\0\0\x0cjP  \r\n\x87\n|\xff\x4f\xff\x51",
    "JPEG XL": rb"\xff\x0a|\0\0\0\x0cJXL \r\n\x87\n",
    "PSD": rb"8BPS\0[\x01\x02]",
    "QOI": rb"qoif",
    "HDR": rb"v/1\x01|#\?(RADIANCE|RGBE)|P[Ff]\s+\d+\s+\d",  # OpenEXR, Radiance and PFM.
    "TGA": rb".(\0[\x02\x03\x0a\x0b]\0{5}|\x01[\x01\x09]\0\0..[\x0f\x10\x18\x20])\0{4}....[\x08\x0f\x10\x18\x20]",
}
_PATTERNS = {name: re.compile(signature, re.DOTALL) for name, signature in _SIGNATURES.items()}


def format_of(data: bytes) -> str | None:
    return next((name for name, pattern in _PATTERNS.items() if pattern.match(data, 0, HEAD)), None)


def format_at(path: Path) -> str | None:
    """None too for what cannot be opened, which whoever reads it will report."""
    try:
        if path.is_file():  # A pipe would never answer.
            with path.open("rb") as file:
                return format_of(file.read(HEAD))
    except OSError:
        pass
    return None


def is_picture(path: Path) -> bool:
    """Whether it is named as one, even if damaged, or begins as one."""
    suffix = path.suffix.lower()
    return suffix in SUFFIXES or (suffix not in _PREVIEW_SUFFIXES and format_at(path) is not None)
