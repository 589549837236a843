//! Where the broker listens, and where it tells clients to find it.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::time::{Duration, Instant};
use std::{fmt, io, thread};

use nix::ifaddrs::getifaddrs;
use nix::net::if_::InterfaceFlags;

use crate::peer::is_loopback;
use crate::runtime::net::Listener;

/// The kernel closes a killed broker's rings, and so its port, a moment after the process is gone.
const PORT_RELEASE_WAIT: Duration = Duration::from_secs(1);
const MAX_HOST_BYTES: usize = 253;

/// A host name or an IP address, and a port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Address {
    pub(super) host: String,
    pub(super) port: u16,
}

/// The value of `--advertise`, or of a listener's `advertise=`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Advertise {
    host: String,
    port: Option<u16>,
}

impl Address {
    pub(super) fn parse(text: &str) -> Result<Self, &'static str> {
        match split(text)? {
            (host, Some(port)) => Ok(Self { host, port }),
            (_, None) => Err("expected HOST:PORT, such as 127.0.0.1:9092 or [::1]:9092"),
        }
    }

    pub(super) fn resolve(&self) -> io::Result<SocketAddr> {
        let candidates = (self.host.as_str(), self.port).to_socket_addrs()?;
        // IPv4 first: it is what most clients try for a name such as `localhost`.
        let address = candidates.min_by_key(SocketAddr::is_ipv6);
        Ok(address.ok_or(io::ErrorKind::AddrNotAvailable)?)
    }

    /// Waits a moment for a port that is in use.
    pub(super) fn listen(&self) -> io::Result<Listener> {
        let address = self.resolve()?;
        let give_up = Instant::now() + PORT_RELEASE_WAIT;
        loop {
            match Listener::bind(address) {
                Err(error)
                    if error.kind() == io::ErrorKind::AddrInUse && Instant::now() < give_up =>
                {
                    thread::sleep(Duration::from_millis(5));
                }
                result => return result,
            }
        }
    }

    /// What to tell clients, given that listening on `self` bound `bound`. Never a wildcard.
    pub(super) fn advertised(&self, bound: SocketAddr, given: Option<Advertise>) -> Self {
        let (host, port) = match given {
            Some(Advertise { host, port }) => (host, port),
            None if is_wildcard(bound.ip()) => (
                choose_address(bound.ip(), &interface_addresses()).to_string(),
                None,
            ),
            None => (self.host.clone(), None),
        };
        let port = port.unwrap_or(bound.port());
        Self { host, port }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", Advertise::from(self.clone()))
    }
}

impl fmt::Display for Advertise {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') {
            write!(formatter, "[{host}]")?;
        } else {
            write!(formatter, "{host}")?;
        }
        port.map_or(Ok(()), |port| write!(formatter, ":{port}"))
    }
}

impl From<Address> for Advertise {
    fn from(Address { host, port }: Address) -> Self {
        let port = Some(port);
        Self { host, port }
    }
}

impl Advertise {
    pub(super) fn or_port(self, port: u16) -> Address {
        let (host, port) = (self.host, self.port.unwrap_or(port));
        Address { host, port }
    }

    pub(super) fn parse(text: &str) -> Result<Self, &'static str> {
        let (host, port) = split(text)?;
        if host.parse().is_ok_and(is_wildcard) {
            return Err(
                "clients cannot connect to a wildcard; give a name or address of this host",
            );
        }
        if host.chars().all(|c| c.is_ascii_digit() || c == '.') && host.parse::<Ipv4Addr>().is_err()
        {
            return Err("expected HOST or HOST:PORT, such as broker.example.com:9092");
        }
        if port == Some(0) {
            return Err(
                "clients cannot connect to port 0; leave it out to use the one listened on",
            );
        }
        Ok(Self { host, port })
    }
}

pub(super) fn is_wildcard(address: IpAddr) -> bool {
    address.to_canonical().is_unspecified()
}

pub(super) fn is_of_this_host(address: IpAddr) -> bool {
    is_loopback(address) || interface_addresses().contains(&address.to_canonical())
}

/// Splits `host`, `host:port`, `[v6]` or `[v6]:port`.
fn split(text: &str) -> Result<(String, Option<u16>), &'static str> {
    if text.contains("://") {
        return Err("expected HOST:PORT, with no scheme before it");
    }
    let (host, port) = match text.rsplit_once(':') {
        Some((host, port)) if !text.ends_with(']') => (host, Some(port)),
        _ => (text, None),
    };
    let is_name = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_');
    let host = match host
        .strip_prefix('[')
        .and_then(|host| host.strip_suffix(']'))
    {
        Some(inner) if inner.parse::<Ipv6Addr>().is_ok() => inner,
        _ if host.is_empty() => {
            return Err("the host is missing; 0.0.0.0 listens on every address");
        }
        _ if host.len() <= MAX_HOST_BYTES && host.chars().all(is_name) => host,
        _ => {
            return Err("the host must be a name, an IPv4 address, or an IPv6 address in brackets");
        }
    };
    let port = port.map(str::parse).transpose();
    let port = port.map_err(|_| "the port must be a number up to 65535")?;
    Ok((host.to_owned(), port))
}

/// The address most likely to work from other hosts, among those that `wildcard` listens on.
/// An address is preferred to the host's name, which other hosts often cannot resolve.
fn choose_address(wildcard: IpAddr, interfaces: &[IpAddr]) -> IpAddr {
    let is_reachable = |address: &IpAddr| match address {
        IpAddr::V4(address) => !address.is_loopback() && !address.is_link_local(),
        IpAddr::V6(address) => !address.is_loopback() && !address.is_unicast_link_local(),
    };
    let loopback = match wildcard.to_canonical() {
        IpAddr::V4(_) => IpAddr::from(Ipv4Addr::LOCALHOST),
        IpAddr::V6(_) => IpAddr::from(Ipv6Addr::LOCALHOST),
    };
    let reachable = interfaces.iter().copied().filter(is_reachable);
    // `[::]` takes IPv4 connections too.
    reachable
        .filter(|address| address.is_ipv4() || loopback.is_ipv6())
        .min_by_key(|address| address.is_ipv4() != loopback.is_ipv4())
        .unwrap_or(loopback)
}

/// In the kernel's order, which puts physical interfaces before bridges made later.
fn interface_addresses() -> Vec<IpAddr> {
    let interfaces = getifaddrs().into_iter().flatten();
    interfaces
        .filter(|interface| interface.flags.contains(InterfaceFlags::IFF_RUNNING))
        .filter(|interface| !interface.flags.contains(InterfaceFlags::IFF_LOOPBACK))
        .filter_map(|interface| {
            let address = interface.address?;
            let v4 = address.as_sockaddr_in().map(|address| address.ip().into());
            v4.or(address.as_sockaddr_in6().map(|address| address.ip().into()))
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_shown_as_they_are_typed() {
        for text in ["127.0.0.1:9092", "[::1]:0", "broker-1.example.com:65535"] {
            assert_eq!(Address::parse(text).unwrap().to_string(), text);
        }
    }

    #[test]
    fn malformed_addresses_are_refused() {
        for text in [
            "", "9092", ":9092", "a:65536", "a:", "::1:9092", "[a]:1", "a b:1", "T://a:1",
        ] {
            assert!(Address::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn what_no_client_could_reach_cannot_be_advertised() {
        for text in [
            "0.0.0.0:9092",
            "0.0.0.0",
            "[::]",
            "[::ffff:0.0.0.0]:1",
            "0",
            "9092",
            "a:0",
        ] {
            assert!(Advertise::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn the_advertised_port_defaults_to_the_one_that_was_bound() {
        let listen = Address::parse("localhost:0").unwrap();
        let advertised = |given: Option<&str>| {
            let given = given.map(|text| Advertise::parse(text).unwrap());
            listen
                .advertised(([127, 0, 0, 1], 4567).into(), given)
                .to_string()
        };
        assert_eq!(advertised(None), "localhost:4567");
        assert_eq!(advertised(Some("[2001:db8::1]")), "[2001:db8::1]:4567");
        assert_eq!(advertised(Some("front:19092")), "front:19092");
    }

    #[test]
    fn a_wildcard_is_advertised_as_an_address_that_others_can_reach() {
        let choose = |wildcard: &str, interfaces: &[&str]| {
            let interfaces: Vec<_> = interfaces
                .iter()
                .map(|text| text.parse().unwrap())
                .collect();
            choose_address(wildcard.parse().unwrap(), &interfaces).to_string()
        };
        let host = [
            "127.0.0.1",
            "fe80::1",
            "2001:db8::1",
            "192.0.2.7",
            "172.17.0.1",
        ];
        assert_eq!(choose("0.0.0.0", &host), "192.0.2.7");
        assert_eq!(choose("::", &host), "2001:db8::1");
        assert_eq!(choose("::", &host[3..]), "192.0.2.7");
        assert_eq!(choose("0.0.0.0", &host[..3]), "127.0.0.1");
    }
}
