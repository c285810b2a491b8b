"""Where a request comes from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address

from starlette.types import Scope

_FORWARDING = b"x-forwarded-for", b"forwarded", b"x-real-ip", b"via"
_HOST_BITS = 128 - 56  # a home is given a /56 of IPv6
_MOST_HOPS = 20


def address_of(scope: Scope, trusted: Sequence[IPv4Network | IPv6Network]) -> str:
    """The last one before the trusted proxies. A caller can write whatever it likes further left in the header."""
    address = _parsed(scope["client"][0] if scope.get("client") else "")
    hops = b",".join(value for name, value in scope["headers"] if name == _FORWARDING[0]) if trusted else b""
    for hop in reversed(hops.decode("latin-1").rsplit(",", _MOST_HOPS)):
        if address is None or not any(address in network for network in trusted) or not (earlier := _parsed(hop)):
            break
        address = earlier
    return str(IPv6Address(int(address) >> _HOST_BITS << _HOST_BITS) if isinstance(address, IPv6Address) else address)


def is_from_outside(scope: Scope, headers: Mapping[bytes, bytes]) -> bool:
    """From the internet, or through a proxy. nginx adds no header unless told to, but then speaks HTTP/1.0."""
    peer = _parsed(scope["client"][0] if scope.get("client") else "")
    return any(name in headers for name in _FORWARDING) or scope["http_version"] == "1.0" or not peer or peer.is_global


def _parsed(text: str) -> IPv4Address | IPv6Address | None:
    """Some proxies add the port."""
    text = text.strip()
    host = (
        text[1:].partition("]")[0] if text.startswith("[") else text if text.count(":") > 1 else text.partition(":")[0]
    )
    try:
        address = ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address
