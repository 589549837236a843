//! Key stores, trust stores and `ssl.client.auth`.

use super::Translation;
use super::listeners::Listener;
use crate::cli::properties::store::Store;

const CLIENT_AUTH: &str = "ssl.client.auth";

/// What the file asks of TLS.
pub(super) struct TlsUse {
    pub(super) has_certificate: bool,
    /// The names of the listeners that require a certificate of clients.
    demanding: Vec<String>,
}

impl TlsUse {
    pub(super) fn authenticates(&self) -> bool {
        !self.demanding.is_empty()
    }

    /// Whether it must be exempted from the `--tls-client-ca` that others need.
    pub(super) fn waives(&self, listener: &Listener<'_>) -> bool {
        listener.protocol.tls && self.authenticates() && !self.demanding.contains(&listener.name)
    }
}

impl<'a> Translation<'a> {
    pub(super) fn tls(&mut self, clients: &[Listener<'a>], peers: &[Listener<'a>]) -> TlsUse {
        let is_encrypted = |listener: &&Listener<'a>| listener.protocol.tls;
        let peers: Vec<_> = peers.iter().filter(is_encrypted).collect();
        let clients: Vec<_> = clients.iter().filter(is_encrypted).collect();
        let all = [&clients[..], &peers[..]].concat();
        let mut demanding = clients;
        demanding.retain(|listener| self.demands_certificate(listener));

        self.store(Store::Key, &all, &["tls-cert", "tls-key"]);
        self.store(Store::Trust, &demanding, &["tls-client-ca"]);
        self.store(Store::Trust, &peers, &["tls-peer-ca"]);
        TlsUse {
            has_certificate: !all.is_empty(),
            demanding: demanding.iter().map(|it| it.name.clone()).collect(),
        }
    }

    fn demands_certificate(&mut self, listener: &Listener<'_>) -> bool {
        // A SASL_SSL listener heeds only a line with its own name (KIP-684).
        let line = match listener.protocol.sasl {
            true => listener.own(self.lines, CLIENT_AUTH),
            false => listener.get(self.lines, CLIENT_AUTH),
        };
        let Some(line) = line.filter(|line| !line.is("none")) else {
            return false;
        };
        if !line.is("required") {
            let remedy = "a listener requires a certificate or asks for none; choose one";
            self.refuse(line.mistake("must be required or none", remedy));
        }
        line.is("required")
    }

    /// Gives `flags` the PEM file that `listeners` share, unless they have one.
    fn store(&mut self, store: Store, listeners: &[&Listener<'a>], flags: &[&str]) {
        if self.reading.has(flags[0]) {
            return;
        }
        let named: Vec<_> = flags.iter().map(|flag| format!("--{flag}")).collect();
        let named = named.join(" and ");
        let mut locations = Vec::new();
        for listener in listeners {
            let line = |ending| listener.get(self.lines, &store.key(ending));
            let checked = match line("location") {
                Some(it) => store.check_pem(it, line("type"), &named).map(|()| it),
                None => Err(listener.line.mistake(
                    &format!("needs an {}, and there is none", store.key("location")),
                    format!("name a PEM file there, or give one to {named}"),
                )),
            };
            match checked {
                Ok(location) => locations.push(location),
                Err(mistake) => self.refuse(mistake),
            }
        }
        if let Some(location) = self.shared(&locations) {
            (flags.iter()).for_each(|flag| self.flag(flag, &[&location.value], location));
        }
    }
}
