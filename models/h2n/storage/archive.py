"""The file format of models: safetensors with a format number and a checksum. Reading one runs no code."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from h2n.errors import DamagedModel
from h2n.runtime.arrays import Array, check_finite

FORMAT = 3


def pack(kind: str, document: Mapping[str, Any], arrays: Mapping[str, Array]) -> bytes:
    """Store `arrays` beside a JSON `document`."""
    contents = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    contents["document"] = np.frombuffer(json.dumps(document, separators=(",", ":")).encode(), np.uint8)
    check_finite(contents)
    metadata = {"kind": kind, "format": str(FORMAT), "sha256": _checksum(contents)}
    return safetensors.numpy.save(contents, metadata)


def unpack(kind: str, data: bytes) -> tuple[dict[str, Any], dict[str, Array]]:
    """The document gains the file's `format`."""
    try:
        contents = safetensors.numpy.load(bytes(data))
        metadata = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"]
        stored_kind, stored_format, checksum = metadata["kind"], int(metadata["format"]), metadata["sha256"]
    except (SafetensorError, ValueError, KeyError, TypeError) as error:
        raise DamagedModel(f"this is not an H2N {kind} file, or it is cut short ({error})") from error
    if stored_kind != kind:
        raise DamagedModel(f"this is an H2N {stored_kind} file, not a {kind} file")
    if stored_format > FORMAT:
        raise DamagedModel(f"this {kind} has format {stored_format} and this release reads up to {FORMAT}; upgrade H2N")
    if checksum != _checksum(contents):
        raise DamagedModel(f"this {kind} is corrupt: its checksum does not match")
    check_finite(contents)
    return json.loads(contents.pop("document").tobytes()) | {"format": stored_format}, contents


def _checksum(contents: Mapping[str, Array]) -> str:
    digest = hashlib.sha256()
    for name, array in sorted(contents.items()):
        digest.update(f"{name} {array.dtype.name} {list(array.shape)}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
