//! The flags that say where clients are served, and by which protocol.

use std::fmt;

use super::address::{Address, Advertise};
use crate::metadata::DEFAULT_LISTENER;

const MAX_LISTENERS: usize = 16;
const MAX_NAME_BYTES: usize = 64;

#[derive(clap::Args)]
pub(super) struct ListenerFlags {
    /// Where to serve Kafka clients. Port 0 picks a free port [default: 127.0.0.1:9092]
    #[arg(long, value_name = "HOST:PORT", value_parser = Address::parse)]
    listen: Option<Address>,

    /// Where clients are told to connect [default: --listen, with an address of this host in place
    /// of 0.0.0.0]
    #[arg(long, value_name = "HOST[:PORT]", value_parser = Advertise::parse)]
    advertise: Option<Advertise>,

    /// A further port for clients. PROTOCOL is PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL. It may
    /// end with ,advertise=HOST[:PORT] and with ,client-cert=none. One named `default` takes the
    /// place of --listen. May be repeated
    #[arg(long, value_name = "NAME=PROTOCOL://HOST:PORT", value_parser = ListenerPlan::parse)]
    listener: Vec<ListenerPlan>,
}

/// One of the four values of Kafka's `security.protocol`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Protocol {
    pub(super) tls: bool,
    pub(super) sasl: bool,
}

/// A port for clients, before it is bound.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct ListenerPlan {
    pub(super) name: String,
    pub(super) protocol: Protocol,
    pub(super) address: Address,
    pub(super) advertise: Option<Advertise>,
    /// It asks for no certificate, even with a `--tls-client-ca`.
    pub(super) waives_client_certificate: bool,
    /// The flag that gave the address.
    pub(super) flag: &'static str,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum ListenerError {
    #[error("there are {0} listeners\n  a node may have up to {MAX_LISTENERS}")]
    TooMany(usize),
    #[error("two listeners are named {0}\n  give each --listener a name of its own")]
    DuplicateName(String),
    #[error("two listeners advertise {0}\n  give each the address at which clients reach it")]
    DuplicateAddress(Address),
    #[error(
        "{0} describes the default listener, and so does --listener default=...\n  leave out {0}, \
         or give that --listener another name"
    )]
    DefaultTwice(&'static str),
}

impl ListenerFlags {
    /// The default listener first. `protocol` is what the security flags ask of `--listen`.
    pub(super) fn plans(&self, protocol: Protocol) -> Result<Vec<ListenerPlan>, ListenerError> {
        let mut plans = self.listener.clone();
        plans.sort_by_key(|plan| !plan.is_default());
        if plans.first().is_some_and(ListenerPlan::is_default) {
            let rivals = [
                ("--listen", self.listen.is_some()),
                ("--advertise", self.advertise.is_some()),
                ("--sasl", protocol.sasl),
            ];
            if let Some((flag, _)) = rivals.into_iter().find(|(_, is_given)| *is_given) {
                return Err(ListenerError::DefaultTwice(flag));
            }
        } else {
            plans.insert(0, self.plan_of_listen(protocol));
        }
        if plans.len() > MAX_LISTENERS {
            return Err(ListenerError::TooMany(plans.len()));
        }
        for (index, plan) in plans.iter().enumerate() {
            if plans[..index].iter().any(|other| other.name == plan.name) {
                return Err(ListenerError::DuplicateName(plan.name.clone()));
            }
        }
        Ok(plans)
    }

    fn plan_of_listen(&self, protocol: Protocol) -> ListenerPlan {
        ListenerPlan {
            name: DEFAULT_LISTENER.to_owned(),
            protocol,
            address: self.listen.clone().unwrap_or_else(|| Address {
                host: "127.0.0.1".to_owned(),
                port: 9092,
            }),
            advertise: self.advertise.clone(),
            waives_client_certificate: false,
            flag: "--listen",
        }
    }
}

impl Protocol {
    pub(super) fn name(self) -> &'static str {
        match (self.sasl, self.tls) {
            (false, false) => "PLAINTEXT",
            (false, true) => "SSL",
            (true, false) => "SASL_PLAINTEXT",
            (true, true) => "SASL_SSL",
        }
    }

    pub(super) fn parse(name: &str) -> Option<Self> {
        let all = [false, true].map(|sasl| [false, true].map(|tls| Self { tls, sasl }));
        (all.into_iter().flatten()).find(|protocol| protocol.name().eq_ignore_ascii_case(name))
    }
}

impl ListenerPlan {
    pub(super) fn is_default(&self) -> bool {
        self.name == DEFAULT_LISTENER
    }

    fn parse(text: &str) -> Result<Self, &'static str> {
        const SHAPE: &str =
            "expected NAME=PROTOCOL://HOST:PORT, such as outside=SASL_SSL://0.0.0.0:9094";
        let mut parts = text.split(',').map(str::trim);
        let first = parts.next().unwrap_or_default();
        let (name, rest) = first.split_once('=').ok_or(SHAPE)?;
        let (protocol, address) = rest.split_once("://").ok_or(SHAPE)?;
        let is_word = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
        if !(1..=MAX_NAME_BYTES).contains(&name.len()) || !name.chars().all(is_word) {
            return Err("the name must have 1 to 64 letters, digits, - or _");
        }
        let mut plan = Self {
            // As in Kafka, case does not tell listeners apart.
            name: name.to_ascii_lowercase(),
            protocol: Protocol::parse(protocol)
                .ok_or("the protocol must be PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL")?,
            address: Address::parse(address)?,
            advertise: None,
            waives_client_certificate: false,
            flag: "--listener",
        };
        parts.try_for_each(|option| plan.set(option))?;
        Ok(plan)
    }

    fn set(&mut self, option: &str) -> Result<(), &'static str> {
        match option.split_once('=') {
            Some(("advertise", _)) if self.advertise.is_some() => {
                return Err("a listener has one advertised address; add a --listener for another");
            }
            Some(("advertise", address)) => self.advertise = Some(Advertise::parse(address)?),
            Some(("client-cert", "none")) if !self.protocol.tls => {
                return Err("client-cert=none is only for SSL and SASL_SSL");
            }
            Some(("client-cert", "none")) => self.waives_client_certificate = true,
            _ => {
                return Err(
                    "only advertise=HOST[:PORT] or client-cert=none may follow a comma; repeat \
                     --listener for each listener",
                );
            }
        }
        Ok(())
    }
}

/// As the value of `--listener`.
impl fmt::Display for ListenerPlan {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, address, .. } = self;
        write!(formatter, "{name}={}://{address}", self.protocol.name())?;
        if let Some(advertise) = &self.advertise {
            write!(formatter, ",advertise={advertise}")?;
        }
        if self.waives_client_certificate {
            formatter.write_str(",client-cert=none")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn listeners_are_shown_as_they_are_typed() {
        for text in [
            "a=PLAINTEXT://127.0.0.1:0",
            "b-2=SSL://[::]:9093,client-cert=none",
            "c_3=SASL_PLAINTEXT://host:1,advertise=[2001:db8::1]",
            "default=SASL_SSL://0.0.0.0:9094,advertise=front:19094,client-cert=none",
        ] {
            assert_eq!(ListenerPlan::parse(text).unwrap().to_string(), text);
        }
    }

    #[test]
    fn case_matters_neither_in_a_name_nor_in_a_protocol() {
        let plan = ListenerPlan::parse("OUTSIDE=sasl_ssl://host:1").unwrap();
        assert_eq!(plan.to_string(), "outside=SASL_SSL://host:1");
    }

    #[test]
    fn malformed_listeners_are_refused() {
        for text in [
            "",
            "SSL://host:1",
            "a=host:1",
            "=SSL://host:1",
            "a b=SSL://host:1",
            "a=TLS://host:1",
            "a=SSL://host",
            "a=SSL://host:1,",
            "a=SSL://host:1,b=SSL://host:2",
            "a=SSL://host:1,advertise=0.0.0.0",
            "a=SSL://host:1,advertise=x,advertise=y",
            "a=SSL://host:1,client-cert=maybe",
            "a=PLAINTEXT://host:1,client-cert=none",
        ] {
            assert!(ListenerPlan::parse(text).is_err(), "{text}");
        }
    }
}
