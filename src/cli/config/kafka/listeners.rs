//! `listeners`, with their protocols and advertised addresses.

use super::Translation;
use super::tls::TlsUse;
use crate::cli::listeners::Protocol;
use crate::cli::origin::Mistake;
use crate::cli::properties::{Properties, Property};
use crate::metadata::{DEFAULT_LISTENER, quoted};

const PROTOCOL_MAP: &str = "listener.security.protocol.map";
/// The keys, other than `listeners`, that name a listener for clients or its protocol.
const NAMING_LISTENERS: [&str; 3] = [
    "advertised.listeners",
    "inter.broker.listener.name",
    "security.inter.broker.protocol",
];

pub(super) struct Listeners<'a> {
    pub(super) clients: Vec<Listener<'a>>,
    pub(super) controller: Option<Listener<'a>>,
}

#[derive(Clone)]
pub(super) struct Listener<'a> {
    /// In lower case.
    pub(super) name: String,
    pub(super) protocol: Protocol,
    pub(super) address: String,
    pub(super) advertised: Option<(&'a str, &'a Property)>,
    pub(super) line: &'a Property,
}

impl<'a> Listeners<'a> {
    pub(super) fn parse(lines: &'a Properties) -> Result<Self, Mistake> {
        let (mut clients, mut controller) = (Vec::new(), None);
        let Some(line) = lines.get("listeners") else {
            return Ok(Self {
                clients,
                controller,
            });
        };
        let controllers = lines.get("controller.listener.names");
        let is_controller = |name: &str| {
            controllers.is_some_and(|line| line.items().any(|it| it.eq_ignore_ascii_case(name)))
        };
        let own = endpoints(line)?;
        let advertising = lines.get("advertised.listeners");
        let advertised = advertising.map(endpoints).transpose()?.unwrap_or_default();
        let is_stray = |name: &str| !is_controller(name) && own.iter().all(|it| it.0 != name);
        if let Some(((name, _), line)) =
            (advertised.iter().find(|it| is_stray(&it.0))).zip(advertising)
        {
            let complaint = format!("has {}, which is not among the listeners", quoted(name));
            return Err(line.mistake(&complaint, "give it the same names as listeners"));
        }
        for (name, address) in own {
            // An empty host stands for every address, or when advertised for this host.
            let advertised = (advertised.iter()).find(|it| it.0 == name && !it.1.starts_with(':'));
            let wildcard = if address.starts_with(':') {
                "0.0.0.0"
            } else {
                ""
            };
            let listener = Listener {
                protocol: protocol(lines, line, &name, is_controller(&name))?,
                address: format!("{wildcard}{address}"),
                advertised: advertised.map(|it| it.1).zip(advertising),
                line,
                name,
            };
            match is_controller(&listener.name) {
                true => controller = controller.or(Some(listener)),
                false => clients.push(listener),
            }
        }
        Ok(Self {
            clients,
            controller,
        })
    }
}

impl Listener<'_> {
    /// The line that sets `key` for this listener alone.
    pub(super) fn own<'a>(&self, lines: &'a Properties, key: &str) -> Option<&'a Property> {
        lines.get(&format!("listener.name.{}.{key}", self.name))
    }

    pub(super) fn get<'a>(&self, lines: &'a Properties, key: &str) -> Option<&'a Property> {
        self.own(lines, key).or_else(|| lines.get(key))
    }
}

/// Names in lower case, and addresses.
fn endpoints(line: &Property) -> Result<Vec<(String, &str)>, Mistake> {
    let endpoints = line.items().map(|item| {
        let (name, address) = item.split_once("://").ok_or_else(|| {
            let remedy = "expected NAME://HOST:PORT, such as PLAINTEXT://:9092";
            line.mistake(&format!("has {}", quoted(item)), remedy)
        })?;
        Ok((name.trim().to_ascii_lowercase(), address.trim()))
    });
    endpoints.collect()
}

fn protocol(
    lines: &Properties,
    listeners: &Property,
    name: &str,
    is_controller: bool,
) -> Result<Protocol, Mistake> {
    let map = lines.get(PROTOCOL_MAP);
    let pairs = map.iter().flat_map(|map| map.items());
    let mut pairs = pairs.map(|pair| pair.split_once(':').unwrap_or((pair, "")));
    let mapped = pairs.find(|pair| pair.0.trim().eq_ignore_ascii_case(name));
    let protocol = Protocol::parse(mapped.map_or(name, |pair| pair.1.trim()));
    let by_default = (is_controller && map.is_none()).then(Protocol::default);
    protocol.or(by_default).ok_or_else(|| {
        map.unwrap_or(listeners).mistake(
            &format!("gives the listener {} no known protocol", quoted(name)),
            format!("map it to PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL in {PROTOCOL_MAP}"),
        )
    })
}

impl Translation<'_> {
    /// The first becomes `--listen` if it can, so that this flag can move it.
    pub(super) fn client_listeners(&mut self, listeners: &Listeners<'_>, tls: &TlsUse) {
        let Some(first) = listeners.clients.first() else {
            return self.no_client_listeners(listeners);
        };
        let is_listen = first.protocol.tls == tls.has_certificate && !tls.waives(first);
        if is_listen {
            self.flag("listen", &[&first.address], first.line);
            if let Some((address, line)) = first.advertised {
                self.flag("advertise", &[address], line);
            }
            if first.protocol.sasl {
                self.flag("sasl", &["true"], first.line);
            }
        }
        let further = listeners.clients.iter().enumerate().skip(is_listen.into());
        let further = further.map(|(index, listener)| {
            let name = if index == 0 {
                DEFAULT_LISTENER
            } else {
                &listener.name
            };
            let mut plan = format!("{name}={}://{}", listener.protocol.name(), listener.address);
            plan.extend(listener.advertised.map(|it| format!(",advertise={}", it.0)));
            plan.extend(tls.waives(listener).then_some(",client-cert=none"));
            plan
        });
        let further: Vec<_> = further.collect();
        if !further.is_empty() {
            self.flag("listener", &further, first.line);
        }
    }

    /// Kafka may have had them from `--override`. Other lines then still say how they were secured.
    fn no_client_listeners(&mut self, listeners: &Listeners<'_>) {
        if self.reading.has("listener") {
            return;
        }
        if !self.reading.has("listen") {
            let text = "it has no listeners for clients, so only this host is served";
            self.reading.note(&self.lines.origin, text);
        }
        let lines = self.lines;
        let (has_tls, has_sasl) = (self.reading.has("tls-cert"), self.reading.has("sasl"));
        let is_unmet = |it: Protocol| (it.tls && !has_tls) || (it.sasl && !has_sasl);
        let controller = listeners.controller.as_ref().map(|it| &*it.name);
        for line in NAMING_LISTENERS.iter().filter_map(|key| lines.peek(key)) {
            let names = line.items().filter_map(|item| item.split("://").next());
            let mut names = names.filter(|name| Some(&*name.to_ascii_lowercase()) != controller);
            if names.any(|name| protocol(lines, line, name, false).is_ok_and(is_unmet)) {
                self.refuse(line.mistake(
                    "names a secured listener that is not in this file",
                    "add it to listeners, or give --sasl and --tls-cert as its protocol needs",
                ));
            }
        }
    }
}
