//! The lines that make a broker part of a cluster. The controller's listener becomes the peer port.
//!
//! A file that describes a cluster never starts a node alone: each of its hosts would then take
//! writes as a cluster of its own.

use std::net::IpAddr;

use super::Translation;
use super::listeners::{Listener, Listeners};
use crate::cli::listeners::Protocol;
use crate::cli::properties::Property;

const SAY_HOW: &str = "give --voters to found a cluster or --join to enter one (docs/cluster.md), \
                       or remove the line to run alone";

impl<'a> Translation<'a> {
    /// Returns the listeners over which Kafka's nodes talk, unless this node is alone.
    pub(super) fn peers(&mut self, listeners: &Listeners<'a>) -> Vec<Listener<'a>> {
        let is_told = self.reading.has("voters") || self.reading.has("join");
        let roles = self.lines.get("process.roles");
        if let Some(roles) = roles.filter(|roles| roles.is("controller")) {
            let remedy = "every node is a broker and may vote; start from a broker's file";
            self.refuse(roles.mistake("asks for a node that serves no clients", remedy));
        }
        if !is_told {
            self.voters();
            self.refuse_other_hosts(listeners);
        }
        let controller = listeners.controller.as_ref();
        let flags = ["voters", "join", "peer-listen"];
        if !flags.iter().any(|flag| self.reading.has(flag)) {
            if let Some(controller) = controller {
                let text = "the controller's listener is not opened, since this node is alone";
                self.reading.note(&controller.line.origin, text);
            }
            return Vec::new();
        }
        if let Some(controller) = controller.filter(|_| !self.reading.has("peer-listen")) {
            self.flag("peer-listen", &[&controller.address], controller.line);
            if let Some((address, line)) = controller.advertised {
                self.flag("peer-advertise", &[address], line);
            }
        }
        let mut between_nodes: Vec<_> = controller.cloned().into_iter().collect();
        between_nodes.extend(self.between_brokers(listeners));
        let logs_in = between_nodes.iter().find(|listener| listener.protocol.sasl);
        if let Some(listener) = logs_in.filter(|_| !self.reading.has("cluster-secret-file")) {
            self.refuse(listener.line.mistake(
                "has the nodes log in to each other, which they do here with a shared secret",
                "give --cluster-secret-file; see docs/security.md",
            ));
        }
        between_nodes
    }

    fn voters(&mut self) {
        let Some(line) = self.lines.get("controller.quorum.voters") else {
            return;
        };
        let id = self.lines.peek("node.id").or(self.lines.peek("broker.id"));
        let is_own = |voter: &&str| {
            id.is_none_or(|id| voter.split('@').next().map(str::trim) == Some(&id.value))
        };
        let voters: Vec<_> = line.items().collect();
        if !voters.iter().any(is_own) {
            let complaint = "lists separate controllers, and here the brokers themselves vote";
            self.refuse(line.mistake(complaint, SAY_HOW));
        } else if voters.len() > 1 {
            self.flag("voters", &voters, line);
        }
    }

    /// These lines name no ids, so they cannot become `--voters`.
    fn refuse_other_hosts(&mut self, listeners: &Listeners<'_>) {
        if self.reading.has("voters") {
            return;
        }
        let is_own = |address: &str| {
            listeners.controller.as_ref().is_some_and(|own| {
                let is_same_port = own.address.rsplit(':').next() == address.rsplit(':').next();
                let is_named =
                    own.address == address || own.advertised.is_some_and(|it| it.0 == address);
                is_named || (is_same_port && is_loopback(address))
            })
        };
        let quorum = self.lines.get("controller.quorum.bootstrap.servers");
        let ensemble = self.lines.peek("zookeeper.connect");
        let quorum = quorum.filter(|line| !line.items().all(is_own));
        let ensemble = ensemble.filter(|line| !line.items().all(is_loopback));
        for line in quorum.into_iter().chain(ensemble) {
            self.refuse(line.mistake("makes this broker part of a cluster", SAY_HOW));
        }
    }

    /// The listener that Kafka replicates over.
    fn between_brokers(&mut self, listeners: &Listeners<'a>) -> Option<Listener<'a>> {
        let keys = [
            "inter.broker.listener.name",
            "security.inter.broker.protocol",
        ];
        let line: &Property = self.lines.first(&keys)?;
        let mut clients = listeners.clients.iter();
        let by_name = clients.clone().find(|listener| line.is(&listener.name));
        let protocol = Protocol::parse(&line.value);
        let found = by_name.or_else(|| clients.find(|it| Some(it.protocol) == protocol));
        if found.is_none() {
            let remedy = "give it the name of one, so that its security can be kept";
            self.refuse(line.mistake("names none of the listeners", remedy));
        }
        found.map(|listener| Listener {
            line,
            ..listener.clone()
        })
    }
}

fn is_loopback(address: &str) -> bool {
    let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
    let ip = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost") || ip.is_ok_and(|ip| ip.is_loopback())
}
