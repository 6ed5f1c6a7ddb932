"""Resolve and validate webhook URLs, to prevent server-side request forgery."""

import asyncio
import socket
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import httpx

DNS_TIMEOUT_SECONDS = 5
MAX_PORT = 65_535
IPV4_EMBEDDING_NETWORKS = tuple(
    map(ip_network, ("::ffff:0:0/96", "64:ff9b::/96", "64:ff9b:1::/48", "::/96"))
)
"""IPv6 networks whose addresses end in an IPv4 address."""
METADATA_NETWORKS = tuple(
    map(ip_network, ("100.100.100.200", "168.63.129.16", "fd00:ec2::/32", "fd20:ce::254"))
)
"""Cloud metadata services whose addresses are not link-local."""


class AddressRejectedError(Exception):
    """A webhook URL is invalid or not allowed. The message is shown to the admin."""


def validate_address(address: IPv4Address | IPv6Address, *, allow_private: bool) -> None:
    """Raise `AddressRejectedError` unless a webhook may connect to `address`.

    Link-local, multicast, unspecified and metadata addresses are rejected even if `allow_private`.
    """
    if isinstance(address, IPv6Address) and not address.is_loopback:
        if any(address in network for network in IPV4_EMBEDDING_NETWORKS):
            address = IPv4Address(address.packed[-4:])
        else:
            address = address.sixtofour or address
    is_special = address.is_link_local or address.is_multicast or address.is_unspecified
    if is_special or any(address in network for network in METADATA_NETWORKS):
        raise AddressRejectedError(
            f"{address} is a link-local or special-purpose address, which is never allowed"
        )
    is_site_local = isinstance(address, IPv6Address) and address.is_site_local
    if (is_site_local or not address.is_global) and not allow_private:
        raise AddressRejectedError(
            f"{address} is a private address; to allow private addresses, start the service with "
            "ARMWISE_WEBHOOKS_ALLOW_PRIVATE=true"
        )


async def resolve_addresses(url: str, *, allow_private: bool) -> list[str]:
    """Return the IP addresses of the host of `url`, or raise `AddressRejectedError`.

    Every address must pass `validate_address`, which accepts private ones only if `allow_private`.
    Connect to these addresses and not to the host name, which a second DNS lookup could resolve
    differently.
    """
    try:
        parsed_url = httpx.URL(url)
        has_valid_host = parsed_url.host and (parsed_url.port or 0) <= MAX_PORT
        if parsed_url.scheme not in ("http", "https") or not has_valid_host:
            raise AddressRejectedError("must be an absolute http:// or https:// URL")
        if parsed_url.userinfo:
            raise AddressRejectedError(
                "must not contain a user name or password; verify the signature instead"
            )
        async with asyncio.timeout(DNS_TIMEOUT_SECONDS):
            address_infos = await asyncio.get_running_loop().getaddrinfo(
                parsed_url.raw_host.decode(), None, type=socket.SOCK_STREAM
            )
    except (httpx.InvalidURL, UnicodeError):
        raise AddressRejectedError("must be a valid URL") from None
    except OSError:
        raise AddressRejectedError("the host name does not resolve") from None
    addresses = list(dict.fromkeys(str(socket_address[0]) for *_, socket_address in address_infos))
    for address in addresses:
        validate_address(ip_address(address), allow_private=allow_private)
    return addresses
