"""Which addresses a page may be fetched from. Results and redirects are strangers' words."""

import os
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from mmil.errors import InputError

ALLOWED = "MMIL_ALLOWED_NETWORKS"
Network = IPv4Network | IPv6Network

_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
_INTERNAL = ip_network("192.0.0.0/24"), ip_network("168.63.129.16/32")  # clouds' own services, at public addresses


def allowed_networks() -> list[Network]:
    """The private networks that the user has opened, for pages on an intranet."""
    try:
        return [ip_network(part, strict=False) for part in os.environ.get(ALLOWED, "").replace(",", " ").split()]
    except ValueError as error:
        raise InputError(f"{ALLOWED}: {error}; list networks such as 10.1.0.0/16") from error


def may_fetch(address: str, allowed: Sequence[Network] = ()) -> bool:
    """Whether a numeric address is on the public internet, or in `allowed`."""
    ip = ip_address(address)
    if isinstance(ip, IPv6Address):  # several forms carry an IPv4 address
        ip = ip.ipv4_mapped or ip.sixtofour or (IPv4Address(int(ip) % 2**32) if ip in _NAT64 else ip)
    public = ip.is_global and not ip.is_multicast and (ip.version == 4 or ip in _UNICAST)
    return any(ip in network for network in allowed) or (public and not any(ip in network for network in _INTERNAL))
