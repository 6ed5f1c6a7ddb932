"""Classification of IP addresses. These tests open no connection."""

from ipaddress import ip_address

import pytest

from service.webhooks.address import AddressRejectedError, validate_address


@pytest.mark.parametrize(
    "address",
    [
        "169.254.1.1",
        "fe80::1",
        "::ffff:169.254.1.1",
        "64:ff9b::a9fe:101",
        "2002:a9fe:101::",
        "0.0.0.0",
    ],
)
def test_link_local_or_unspecified_address_is_always_rejected(address):
    with pytest.raises(AddressRejectedError) as raised:
        validate_address(ip_address(address), allow_private=True)
    assert "ARMWISE_WEBHOOKS_ALLOW_PRIVATE" not in str(raised.value)


@pytest.mark.parametrize(
    "address", ["10.0.0.1", "100.64.0.1", "::1", "fc00::1", "::ffff:127.0.0.1"]
)
def test_private_address_requires_allow_private(address):
    validate_address(ip_address(address), allow_private=True)
    with pytest.raises(AddressRejectedError, match="ARMWISE_WEBHOOKS_ALLOW_PRIVATE"):
        validate_address(ip_address(address), allow_private=False)
