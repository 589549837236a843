//! Where a broker listens. Names are resolved at each connection, so that DNS changes are seen.

use std::fmt;
use std::sync::Arc;

use crate::client::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub host: Arc<str>,
    pub port: u16,
}

impl Address {
    pub fn parse(text: &str) -> Result<Self> {
        let parsed = text.trim().rsplit_once(':').and_then(|(host, port)| {
            let host = match host.strip_prefix('[') {
                Some(bracketed) => bracketed.strip_suffix(']')?,
                None if host.contains(':') => return None,
                None => host,
            };
            let port = port.parse().ok().filter(|port| *port != 0)?;
            (!host.is_empty()).then(|| Self {
                host: host.into(),
                port,
            })
        });
        parsed.ok_or_else(|| {
            Error::invalid(format!(
                "{text:?} is not a broker's address: write host:port, as in 127.0.0.1:9092"
            ))
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.host.contains(':') {
            write!(formatter, "[{}]:{}", self.host, self.port)
        } else {
            write!(formatter, "{}:{}", self.host, self.port)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_both_kinds_of_ip_address_are_read() {
        for text in ["broker-1:9092", "127.0.0.1:1", "[::1]:65535"] {
            assert_eq!(Address::parse(text).unwrap().to_string(), text);
        }
    }

    #[test]
    fn anything_but_a_host_and_a_port_is_refused() {
        for text in ["", "host", ":1", "h:0", "h:65536", "::1", "tcp://h:1"] {
            assert!(Address::parse(text).is_err(), "{text}");
        }
    }
}
