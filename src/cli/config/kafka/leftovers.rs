//! The lines that became no flag: settings, lines that do not apply, and those that stop the start.

use super::Translation;
use super::listeners::Listeners;
use super::tls::TlsUse;
use crate::cli::config::reading::nearest;
use crate::cli::properties::Property;
use crate::metadata::SettingError;
use crate::metadata::settings::Level;

/// A key within this many edits of a known one is taken for a slip of the finger.
const MAX_TYPO_EDITS: usize = 2;

/// The keys that the other files here read. One that is left over had nothing to act on.
const TRANSLATED: &[&str] = &[
    "advertised.listeners",
    "authorizer.class.name",
    "broker.id",
    "broker.rack",
    "controller.listener.names",
    "controller.quorum.bootstrap.servers",
    "controller.quorum.voters",
    "inter.broker.listener.name",
    "listener.security.protocol.map",
    "listeners",
    "log.dir",
    "log.dirs",
    "node.id",
    "process.roles",
    "sasl.enabled.mechanisms",
    "security.inter.broker.protocol",
    "ssl.client.auth",
    "ssl.keystore.location",
    "ssl.keystore.type",
    "ssl.truststore.location",
    "ssl.truststore.type",
    "super.users",
];

/// A key with one of these words guards something, unless it is known to be [`HARMLESS`].
const GUARDING_WORDS: &[&str] = &[
    "acl",
    "auth",
    "authentication",
    "authorizer",
    "encryption",
    "policy",
    "principal",
    "reauth",
    "sasl",
    "security",
    "ssl",
];

/// Parts of keys, and why a node does without them. The first that matches counts.
const HARMLESS: &[(&str, &str)] = &[
    ("zookeeper.", "there is no ZooKeeper"),
    ("sasl.jaas.config", "users are made with `ringwake user`"),
    ("sasl.mechanism.", "nodes prove a shared secret instead"),
    ("sasl.kerberos.", "there is no Kerberos"),
    ("sasl.oauthbearer.", "there is no OAUTHBEARER"),
    ("ssl.keystore.", "only unencrypted PEM files are read"),
    ("ssl.truststore.", "only PEM files are read"),
    ("ssl.key.password", "only unencrypted PEM files are read"),
    ("ssl.endpoint.identification.", "names are always checked"),
    ("ssl.keymanager.", "it tunes Java"),
    ("ssl.trustmanager.", "it tunes Java"),
    ("ssl.secure.random.", "it tunes Java"),
    ("ssl.protocol", "TLS 1.2 and 1.3 are served"),
    ("delegation.token.", "there are no delegation tokens"),
    ("authentication.delay.", "a failed login waits 100 ms"),
    ("consumer.migration.", "groups can always be upgraded"),
    ("metric", "metrics are served at /metrics"),
];

/// Likewise, for keys that guard nothing.
const REASONS: &[(&str, &str)] = &[
    (".threads", "each core has one thread; see --shards"),
    ("socket.", "the kernel sizes the sockets' buffers"),
    ("replica.fetch", "leaders stream to their followers"),
    ("queued.max.", "--memory caps what is queued"),
    ("remote.log.", "there is no tiered storage"),
    ("share.", "there are no share groups"),
];

impl Translation<'_> {
    pub(super) fn leftovers(&mut self, listeners: &Listeners<'_>, tls: &TlsUse) {
        let has_tls = tls.has_certificate || self.reading.has("tls-cert");
        let has_logins =
            listeners.clients.iter().any(|it| it.protocol.sasl) || self.reading.has("sasl");
        for line in self.lines.unused() {
            let key = without_listener(&line.key);
            if self.lines.is_replaced(line) {
                self.pass_over(line, "a later line has the same name");
            } else if line.value.is_empty() {
                self.pass_over(line, "it has no value");
            } else if key.starts_with("ssl.") && !has_tls {
                self.pass_over(line, "no listener uses TLS");
            } else if key.starts_with("sasl.") && !has_logins {
                self.pass_over(line, "no listener for clients uses SASL");
            } else if self.is_unmet_demand(line, tls) {
                let complaint = "is meant for a TLS listener that is not in this file";
                self.refuse(line.mistake(complaint, "give --tls-client-ca, or remove the line"));
            } else if Level::Node.find(&line.key).is_ok() {
                self.reading.setting(&line.key, &line.value, &line.origin);
            } else if TRANSLATED.contains(&key) {
                self.pass_over(line, "a flag or another line decides, or nothing needs it");
            } else {
                self.unknown(line, key);
            }
        }
    }

    fn is_unmet_demand(&self, line: &Property, tls: &TlsUse) -> bool {
        let is_demand = without_listener(&line.key) == "ssl.client.auth" && !line.is("none");
        is_demand && !tls.has_certificate && !self.reading.has("tls-client-ca")
    }

    fn unknown(&mut self, line: &Property, key: &str) {
        let reason_in = |table: &[(&str, &'static str)]| {
            let found = table.iter().find(|(part, _)| key.contains(part));
            found.map(|(_, reason)| *reason)
        };
        let known = TRANSLATED.iter().copied().chain(Level::Node.names());
        let (edits, nearest) = nearest(&key.replace(['_', '-'], "."), known);
        let flag = line.key.replace(['_', '.'], "-");
        if self.reading.catalog.find(&flag).is_some() {
            let remedy = format!("give it as --{flag}, or move to a TOML file");
            self.refuse(line.mistake("is a flag of Ringwake, not a name of Kafka's", remedy));
        } else if edits <= MAX_TYPO_EDITS && nearest != key {
            let complaint = format!("is unknown; the nearest is {nearest}");
            self.refuse(line.mistake(&complaint, "correct the name, or remove the line"));
        } else if is_as_here(line, key) {
            // It takes effect without being read.
        } else if let Some(reason) = reason_in(HARMLESS) {
            self.pass_over(line, reason);
        } else if guards_something(key) {
            self.refuse(line.mistake(
                "guards something in a way that Ringwake cannot",
                "remove the line if you can do without it; docs/security.md says what there is",
            ));
        } else if let Err(error @ SettingError::TopicName { .. }) = Level::Node.find(key) {
            self.pass_over(line, &error.to_string());
        } else {
            self.pass_over(
                line,
                reason_in(REASONS).unwrap_or("there is no such setting"),
            );
        }
    }
}

/// `listener.name.outside.ssl.client.auth` is `ssl.client.auth` for one listener.
fn without_listener(key: &str) -> &str {
    let rest = key.strip_prefix("listener.name.");
    (rest.and_then(|rest| rest.split_once('.'))).map_or(key, |(_, key)| key)
}

/// Whether a line asks for what a node does anyway.
fn is_as_here(line: &Property, key: &str) -> bool {
    match key {
        "delete.topic.enable" => line.is("true"),
        "max.connection.creation.rate" => line.value.parse() == Ok(i32::MAX),
        "ssl.principal.mapping.rules" => line.is("DEFAULT"),
        "ssl.enabled.protocols" => line.items().any(|it| it.eq_ignore_ascii_case("TLSv1.2")),
        "principal.builder.class" => {
            line.is("org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder")
        }
        _ => false,
    }
}

fn guards_something(key: &str) -> bool {
    let mut words = key.split(|c: char| !c.is_ascii_alphanumeric());
    let is_limit = key.starts_with("max.connection") || key.starts_with("client.quota.");
    is_limit || key == "delete.topic.enable" || words.any(|word| GUARDING_WORDS.contains(&word))
}
