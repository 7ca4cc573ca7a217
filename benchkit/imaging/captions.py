"""XMP and IPTC, which pass from a photo to its edit unchanged, but for what is no longer true."""

import re
import struct
import zlib

# Properties, each as its namespace and name.
APPENDED_PARTS = re.compile(
    rb"https?://ns\.("
    rb"adobe\.com/(hdr-gain-map|xmp/note)/"  # The second names the rest of an XMP that one JPEG segment cannot hold.
    rb"|google\.com/photos/(dd|1\.0/(container|depthmap|image|audio|focus))/"
    rb"|apple\.com/(HDRGainMap|pixeldatainfo|depthData|portraitEffectsMatte)/"
    rb"|(oplus|xiaomi)\.com/photos/1\.0/camera/"
    rb"|google\.com/photos/1\.0/camera/(MotionPhoto|MicroVideo|SpecialTypeID)"
    rb")"
)
FORMER_LOOK = re.compile(
    rb"http://ns\.adobe\.com/(xap/1\.0/Thumbnails|photoshop/1\.0/ICCProfile|exif/1\.0/(ColorSpace|Gamma)"
    rb"|tiff/1\.0/(WhitePoint|PrimaryChromaticities|TransferFunction))$"
)
RAW_SETTINGS = re.compile(rb"http://ns\.adobe\.com/camera-raw-settings/")

_TIFF = b"http://ns.adobe.com/tiff/1.0/"
# No match passes a "<", so the time is linear whatever the text. An XML library would rewrite it all, or refuse it.
_TAG = re.compile(rb"""(<(?:[^<>"']|"[^<"]*+"|'[^<']*+')*+>)""")
_NAME = re.compile(rb"<([^\s/>]*)")
_ATTRIBUTE = re.compile(rb"""(?<!\s)\s++([^\s=]++)\s*+=\s*+("[^"]*+"|'[^']*+')""")
_NAMESPACE = re.compile(rb"""xmlns:([\w.-]{1,100}+)\s*+=\s*+["']([^"'<]{0,200})""")

PHOTOSHOP, _IPTC_RESOURCE = b"Photoshop 3.0\0", b"8BIM\x04\x04"
_PNG_HEADER = 33  # Bytes.
LARGEST_IN_JPEG = 65_500  # Bytes of one kind of metadata.


def _orientation(xmp: bytes) -> re.Pattern[bytes]:
    prefix = next((prefix for prefix, namespace in _NAMESPACE.findall(xmp) if namespace == _TIFF), b"tiff")
    return re.compile(rb"([\s<]%s:Orientation\s*+(?:=\s*+[\"']|>)\s*+)([1-8])" % re.escape(prefix))


def xmp_orientation(xmp: bytes) -> int:
    """0 if there is none."""
    return int(match[2]) if (match := _orientation(xmp).search(xmp)) else 0


def upright_xmp(xmp: bytes) -> bytes:
    return _orientation(xmp).sub(rb"\g<1>1", xmp)


def without(xmp: bytes, *unwanted: re.Pattern[bytes]) -> bytes:
    """A property may be an attribute or an element, under any prefix."""
    namespaces = dict(_NAMESPACE.findall(xmp))

    def is_unwanted(name: bytes) -> bool:
        prefix, _, local = name.partition(b":")
        full = namespaces.get(local, b"") if prefix == b"xmlns" else namespaces.get(prefix, b"") + local
        return any(pattern.match(full) for pattern in unwanted)

    kept, depth = [], 0  # Within an unwanted element.
    for index, piece in enumerate(_TAG.split(xmp)):
        name = match[1] if index % 2 and (match := _NAME.match(piece)) else None
        if name is not None and (depth or is_unwanted(name)):
            depth += -1 if piece.startswith(b"</") else not piece.endswith((b"/>", b"-->", b"?>"))
        elif not depth:
            kept.append(_ATTRIBUTE.sub(lambda each: b"" if is_unwanted(each[1]) else each[0], piece) if name else piece)
    return b"".join(kept)


def iptc_resources(iptc: bytes) -> bytes:
    """As a JPEG holds them. Photoshop's other resources stay, unless they would leave no room."""
    if iptc.startswith((PHOTOSHOP, b"8BIM")) and len(iptc) <= LARGEST_IN_JPEG - len(PHOTOSHOP):
        return PHOTOSHOP + iptc.removeprefix(PHOTOSHOP)
    if not (records := iptc_records(iptc)):
        return b""
    return PHOTOSHOP + _IPTC_RESOURCE + struct.pack(">HI", 0, len(records)) + records + bytes(len(records) % 2)


def iptc_records(iptc: bytes) -> bytes:
    """Without Photoshop's wrapping and its other resources."""
    if not iptc.startswith((PHOTOSHOP, b"8BIM")):
        return iptc
    resource = iptc.partition(_IPTC_RESOURCE)[2]
    sized = resource[(sum(resource[:1]) + 2) // 2 * 2 :]  # After its name, which is padded to an even length.
    return sized[4 : 4 + int.from_bytes(sized[:4])]


def png_chunk(kind: bytes, body: bytes) -> bytes:
    return len(body).to_bytes(4) + kind + body + zlib.crc32(kind + body).to_bytes(4)


def png_with(png: bytes, chunks: bytes, iptc: bytes) -> bytes:
    """IPTC goes in as ImageMagick and ExifTool write it. libvips would cut that keyword at its first space."""
    if resources := iptc_resources(iptc).removeprefix(PHOTOSHOP):
        text = f"Raw profile type iptc\0\nIPTC profile\n{len(resources):8}\n{resources.hex()}\n"
        chunks += png_chunk(b"tEXt", text.encode())
    return b"".join([png[:_PNG_HEADER], chunks, memoryview(png)[_PNG_HEADER:]]) if chunks else png
