//! What kind of place an IP address is, after the IANA special-purpose registries.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AddressClass {
    Public,
    /// This machine, which the unspecified address also reaches.
    Loopback,
    Private,
    /// Where clouds keep their metadata services.
    LinkLocal,
    /// Multicast, documentation, benchmarking and whatever is not assigned to hosts.
    Reserved,
}

/// An IPv6 address that stands for an IPv4 one has the class of that one.
pub fn classify(address: IpAddr) -> AddressClass {
    match address {
        IpAddr::V4(address) => classify_v4(address),
        IpAddr::V6(address) => classify_v6(address),
    }
}

fn classify_v4(address: Ipv4Addr) -> AddressClass {
    match address.octets() {
        [0 | 127, ..] => AddressClass::Loopback,
        [10, ..] | [172, 16..=31, ..] | [192, 168, ..] | [100, 64..=127, ..] => {
            AddressClass::Private
        }
        // Azure's host agent has an address from public space, on every machine.
        [169, 254, ..] | [168, 63, 129, 16] => AddressClass::LinkLocal,
        [192, 0, 0 | 2, _]
        | [192, 88, 99, _]
        | [198, 18 | 19, ..]
        | [198, 51, 100, _]
        | [203, 0, 113, _]
        | [224..=255, ..] => AddressClass::Reserved,
        _ => AddressClass::Public,
    }
}

fn classify_v6(address: Ipv6Addr) -> AddressClass {
    match address.segments() {
        [0, 0, 0, 0, 0, 0, 0, 0 | 1] => AddressClass::Loopback,
        // Mapped, NAT64 and 6to4.
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => {
            classify_v4(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)))
        }
        [0xfc00..=0xfdff | 0xfec0..=0xfeff, ..] | [0x64, 0xff9b, 1, ..] => AddressClass::Private,
        [0xfe80..=0xfebf, ..] => AddressClass::LinkLocal,
        // Protocol assignments, Teredo among them, and documentation.
        [0x2001, 0..=0x1ff | 0xdb8, ..] | [0x3fff, 0..=0xfff, ..] => AddressClass::Reserved,
        [0x2000..=0x3fff, ..] => AddressClass::Public,
        _ => AddressClass::Reserved,
    }
}

#[cfg(test)]
mod tests {
    use super::AddressClass::*;
    use super::*;

    fn assert_class(class: AddressClass, addresses: &str) {
        for address in addresses.split_whitespace() {
            assert_eq!(classify(address.parse().unwrap()), class, "{address}");
        }
    }

    #[test]
    fn special_ranges_are_not_public() {
        assert_class(Loopback, "127.0.0.1 127.255.255.255 0.0.0.0 0.1.2.3 ::1 ::");
        assert_class(Private, "10.0.0.1 172.16.0.0 172.31.255.255 192.168.1.1 100.64.0.0");
        assert_class(Private, "100.127.255.255 fc00::1 fdff::1 fec0::1 64:ff9b:1::808:808");
        assert_class(LinkLocal, "169.254.0.1 168.63.129.16 fe80::1 febf::1");
        assert_class(Reserved, "192.0.0.1 192.0.2.1 198.19.0.1 224.0.0.1 255.255.255.255");
        assert_class(Reserved, "ff02::1 2001::1 2001:db8::1 3fff::1 100::1 ::8.8.8.8 4000::1");
    }

    #[test]
    fn their_neighbours_are() {
        assert_class(Public, "1.0.0.0 9.255.255.255 11.0.0.0 172.15.255.255 172.32.0.0");
        assert_class(Public, "100.63.255.255 100.128.0.0 192.0.1.1 198.20.0.0 223.255.255.255");
        assert_class(Public, "2001:200::1 2606:4700::1 2a00::1");
    }

    #[test]
    fn an_embedded_address_is_judged_as_itself() {
        assert_class(Loopback, "::ffff:127.0.0.1 64:ff9b::127.0.0.1 2002:7f00:1::");
        assert_class(Private, "::ffff:10.0.0.1 64:ff9b::192.168.0.1 2002:a00:1::5");
        assert_class(LinkLocal, "::ffff:169.254.0.1 64:ff9b::169.254.0.1");
        assert_class(Public, "::ffff:8.8.8.8 64:ff9b::8.8.8.8 2002:808:808::1");
    }
}
