"""Writes small files of the kinds that labs have and the corpus lacks."""

import io
import struct

import numpy as np
import tifffile
from PIL import Image

NDPI = "scans/ndpi/test3-DAPI-2-(387).ndpi"


def noise(*shape, dtype="uint8", seed=0):
    return np.random.default_rng(seed).integers(0, np.iinfo(dtype).max, shape, dtype)


def write_tiff(path, pixels, **options):
    tifffile.imwrite(path, pixels, **options)
    return path


def set_tags(path, page=0, **values):
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for name, value in values.items():
            tiff.pages[page].tags[name].overwrite(value)


def write_sparse_tiff(path, tile, **options):
    """Write 2 x 2 tiles, of which the top right and bottom left were never scanned."""
    side = len(tile)
    shape = (2 * side, 2 * side, *tile.shape[2:])
    tiles = iter([tile, None, None, tile])
    return write_tiff(path, tiles, shape=shape, dtype=tile.dtype, tile=(side, side), **options)


def write_qptiff(path, planes, headers):
    """Write channels, a thumbnail, a reduced level and a label, in the order that Akoya does."""
    with tifffile.TiffWriter(path) as tiff:

        def write(pixels, kind, more="", **options):
            root = "PerkinElmer-QPI-ImageDescription"
            xml = f"<{root}><ImageType>{kind}</ImageType>{more}</{root}>"
            tiff.write(
                pixels, description=xml, software="PerkinElmer-QPI", metadata=None, **options
            )

        for plane, header in zip(planes, headers, strict=True):
            write(
                plane,
                "FullResolution",
                header,
                tile=(32, 32),
                resolution=(2e4, 2e4),
                resolutionunit=3,
            )
        write(noise(8, 8, 3), "Thumbnail")
        for plane, header in zip(planes, headers, strict=True):
            write(plane[::2, ::2], "ReducedResolution", header, tile=(32, 32))
        write(noise(*planes[0].shape, dtype=planes[0].dtype), "Label")
    return path


def write_ndpi(path, planes, *, start=16, dye=None):
    """Write RGB planes, 2 µm apart, as NDPI from byte `start`. Return them as libjpeg decodes them.

    Each directory is followed by the high 32 bits of its values, as in Hamamatsu's files.
    """
    decoded = []
    with path.open("wb") as file:
        file.write(b"II*\0")
        link = 4
        file.seek(start)
        for depth, plane in enumerate(planes):
            jpeg = io.BytesIO()
            Image.fromarray(plane).save(jpeg, "JPEG", subsampling=0, restart_marker_blocks=4)
            decoded.append(np.asarray(Image.open(jpeg)))
            tags = _ndpi_tags(file, jpeg.getvalue(), plane.shape, depth * 2000 - 2000, dye)
            directory = file.tell()
            file.seek(link)
            file.write(struct.pack("<Q", directory))
            file.seek(directory)
            file.write(struct.pack("<H", len(tags)))
            file.writelines(struct.pack("<HHII", *tag[:3], tag[3] % 2**32) for tag in tags)
            link = file.tell()
            file.write(struct.pack(f"<Q{len(tags)}I", 0, *(max(0, tag[3]) >> 32 for tag in tags)))
    return np.array(decoded).transpose(3, 0, 1, 2).squeeze()


def _ndpi_tags(file, jpeg, shape, z_nm, dye):
    def stored(data):
        offset = file.tell()
        file.write(data + b"\0" * (len(data) % 2))
        return offset

    scan = jpeg.index(b"\xff\xda") + 14
    restarts = [
        i + 2 for i in range(scan, len(jpeg)) if b"\xff\xd0" <= jpeg[i : i + 2] <= b"\xff\xd7"
    ]
    starts = np.array([scan, *restarts], "<u4")
    per_cm = stored(struct.pack("<II", 40000, 1))
    tags = [
        (256, 4, 1, shape[1]),
        (257, 4, 1, shape[0]),
        (258, 3, 3, stored(struct.pack("<3H", 8, 8, 8))),
        (259, 3, 1, 7),
        (262, 3, 1, 6),
        (271, 2, 10, stored(b"Hamamatsu\0")),
        (273, 4, 1, stored(jpeg)),
        (277, 3, 1, 3),
        (278, 4, 1, shape[0]),
        (279, 4, 1, len(jpeg)),
        (282, 5, 1, per_cm),
        (283, 5, 1, per_cm),
        (296, 3, 1, 3),
        (65420, 4, 1, 1),
        (65421, 11, 1, int(np.float32(40).view("u4"))),
        (65424, 9, 1, z_nm),
        (65426, 4, len(starts), stored(starts.tobytes())),
    ]
    return tags + ([(65434, 2, len(dye) + 1, stored(dye.encode() + b"\0"))] if dye else [])


def write_ndpis(path, names):
    lines = [f"Image{index}={name}" for index, name in enumerate(names)]
    header = ["[NanoZoomer Digital Pathology Image Set]", f"NoImages={len(names)}"]
    path.write_bytes("\r\n".join([*header, *lines, ""]).encode())
    return path


def write_ome_set(folder, planes, *, companion=False):
    """Write one OME-TIFF per channel, with the XML in each or in a companion file."""
    names = [f"well_C{index}.ome.tif" for index in range(len(planes))]
    channels = "".join(f'<Channel Name="CD{index}"/>' for index in range(len(planes)))
    blocks = "".join(
        f'<TiffData FirstC="{index}" IFD="0"><UUID FileName="{name}">urn:{index}</UUID></TiffData>'
        for index, name in enumerate(names)
    )
    height, width = planes[0].shape
    image = (
        f'<Image><Pixels DimensionOrder="XYCZT" SizeT="1" SizeZ="1" SizeC="{len(planes)}" '
        f'SizeY="{height}" SizeX="{width}" PhysicalSizeX="250" PhysicalSizeXUnit="nm" '
        f'PhysicalSizeY="0.5">{channels}{blocks}</Pixels></Image>'
    )
    xml = '<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:{}">{}</OME>'
    if companion:
        (folder / "well.companion.ome").write_text(xml.format("set", image))
        image = '<BinaryOnly MetadataFile="well.companion.ome" UUID="urn:set"/>'
    for index, (name, plane) in enumerate(zip(names, planes, strict=True)):
        write_tiff(folder / name, plane, description=xml.format(index, image), metadata=None)
    return [folder / name for name in names]


def write_ets(path, tile, samples, codec):
    """Write an Olympus file that holds one encoded 16-pixel tile twice, on the diagonal."""
    details = struct.pack("<4s9I", b"ETS\0", 0, 2, samples, 0, codec, 100, 16, 16, 1).ljust(
        228, b"\0"
    )
    places = [(0, 0, 0, 0), (1, 1, 0, 0), (1, 0, 0, 1)]  # The last belongs to a coarser level.
    table = [struct.pack("<5IQII", 4, *place, 292, len(tile), 0) for place in places]
    header = struct.pack("<4s3IQ2IQI", b"SIS\0", 64, 3, 4, 64, 228, 0, 292 + len(tile), len(table))
    path.parent.mkdir(parents=True)
    path.write_bytes(b"".join([header.ljust(64, b"\0"), details, tile, *table]))
