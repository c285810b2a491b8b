"""The file format of models: safetensors with a format number and a checksum. Reading one runs no code."""

import hashlib
import json
from collections.abc import Mapping
from mmap import mmap
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from h2n.errors import DamagedModel
from h2n.runtime.arrays import Array, check_finite

FORMAT = 3
# A document that JSON can hold, and arrays by name.
Parts = tuple[dict[str, Any], dict[str, Array]]


def pack(kind: str, document: Mapping[str, Any], arrays: Mapping[str, Array]) -> bytes:
    """Store `arrays` beside a JSON `document`."""
    contents = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    document = {key: value for key, value in document.items() if key != "format"}
    contents["document"] = np.frombuffer(json.dumps(document, separators=(",", ":")).encode(), np.uint8)
    check_finite(contents)
    metadata = {"kind": kind, "format": str(FORMAT), "sha256": _checksum(contents)}
    return safetensors.numpy.save(contents, metadata)


def unpack(kind: str, data: bytes | mmap) -> Parts:
    """The document gains the file's `format`. The arrays of a mapped file are views of it."""
    try:
        header = json.loads(data[8 : (start := 8 + int.from_bytes(data[:8], "little"))])
        metadata = header.pop("__metadata__")
        contents = _views(data, start, header) if isinstance(data, mmap) else safetensors.numpy.load(bytes(data))
        stored_kind, stored_format, checksum = metadata["kind"], int(metadata["format"]), metadata["sha256"]
    except (SafetensorError, ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
        raise DamagedModel(f"this is not an H2N {kind} file, or it is cut short ({error})") from error
    if stored_kind != kind:
        raise DamagedModel(f"this is an H2N {stored_kind} file, not a {kind} file")
    if stored_format > FORMAT:
        raise DamagedModel(f"this {kind} has format {stored_format} and this release reads up to {FORMAT}; upgrade H2N")
    if checksum != _checksum(contents):
        raise DamagedModel(f"this {kind} is corrupt: its checksum does not match")
    check_finite(contents)
    return json.loads(contents.pop("document").tobytes()) | {"format": stored_format}, contents


def _views(data: mmap, start: int, header: Mapping[str, Any]) -> dict[str, Array]:
    """Safetensors would copy. Its types are named as numpy's are, but by their bits: F32, I64, U8."""
    return {
        name: np.ndarray(
            each["shape"],
            f"<{each['dtype'][0].lower()}{int(each['dtype'][1:]) // 8}",
            data,
            start + each["data_offsets"][0],
        )
        for name, each in header.items()
    }


def _checksum(contents: Mapping[str, Array]) -> str:
    digest = hashlib.sha256()
    for name, array in sorted(contents.items()):
        digest.update(f"{name} {array.dtype.name} {list(array.shape)}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
