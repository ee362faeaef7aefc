"""Which performance counters see a device on arm64. Only ACPI's IO Remapping Table says."""

import struct
from collections.abc import Iterator

_ROOT_COMPLEX, _PMCG = 2, 5
_NODE = struct.Struct("<BH5xII")
_MAPPING = struct.Struct("<5I")
_SINGLE_MAPPING = 1


def _nodes(table: bytes, wanted: int) -> Iterator[int]:
    """The offsets of the nodes of one type. Nodes refer to each other by these."""
    count, offset = struct.unpack_from("<II", table, 36)
    for _ in range(count):
        kind, length, _, _ = _NODE.unpack_from(table, offset)
        if kind == wanted:
            yield offset
        offset += length


def _stream(table: bytes, segment: int, requester: int) -> tuple[int, int] | None:
    """A requester's SMMU node, and its StreamID there."""
    for node in _nodes(table, _ROOT_COMPLEX):
        if struct.unpack_from("<I", table, node + 28)[0] != segment:
            continue
        _, _, count, first = _NODE.unpack_from(table, node)
        mappings = table[node + first : node + first + count * _MAPPING.size]
        for base, last_index, output, smmu, flags in _MAPPING.iter_unpack(mappings):
            if flags & _SINGLE_MAPPING:
                return smmu, output
            if base <= requester <= base + last_index:
                return smmu, output + requester - base
    return None


def counter_groups(table: bytes, segment: int, requester: int) -> tuple[list[str], int] | None:
    """The names of the PMUs of a device's SMMU, and the StreamID to filter them by."""
    stream = _stream(table, segment, requester)
    if not stream:
        return None
    groups = [struct.unpack_from("<Q4xI", table, node + 16) for node in _nodes(table, _PMCG)]
    return [f"smmuv3_pmcg_{base >> 12:x}" for base, smmu in groups if smmu == stream[0]], stream[1]
