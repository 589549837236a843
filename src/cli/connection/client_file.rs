//! A Kafka client's properties, under Java's names or librdkafka's.

use clap::ValueEnum;

use super::Mechanism;
use super::jaas::Jaas;
use super::profile::{Pem, Profile};
use crate::cli::listeners::Protocol;
use crate::cli::origin::{Mistake, Origin, Source, flaw};
use crate::cli::properties::store::Store;
use crate::cli::properties::{Properties, Property};

const MAX_NAMED_LINES: usize = 10;

/// Only librdkafka has these, and its files have no escapes.
const LITERAL: [&str; 5] = [
    "sasl.username",
    "sasl.password",
    "ssl.ca.location",
    "ssl.certificate.location",
    "ssl.key.location",
];

/// Keys that start so may be left over because a flag has taken their place, or because
/// `security.protocol` has no use for them.
const KNOWN: [&str; 12] = [
    "bootstrap.servers",
    "metadata.broker.list",
    "sasl.jaas.config",
    "sasl.mechanism",
    "sasl.password",
    "sasl.username",
    "ssl.ca.",
    "ssl.certificate.",
    "ssl.key.",
    "ssl.keystore.",
    "ssl.truststore.",
    "security.protocol",
];

/// Fills the gaps in `profile`. Returns a remark on the lines that have no effect, if any.
pub(super) fn fill(profile: &mut Profile, source: &Source) -> Result<Option<String>, Mistake> {
    let lines = Properties::parse(source, &LITERAL)?;
    let addresses = lines.first(&["bootstrap.servers", "metadata.broker.list"]);
    if let Some(line) = addresses.filter(|_| profile.bootstrap.is_none()) {
        // Both libraries take an address with a protocol before it.
        let bare = line.items().filter_map(|it| it.rsplit("://").next());
        profile.bootstrap = Some(bare.collect::<Vec<_>>().join(","));
    }
    profile.client_id = lines.get("client.id").map(text).transpose()?;
    let protocol = protocol(&lines, profile)?;
    if protocol.tls {
        profile.tls.get_or_insert(true);
    }
    if profile.uses_tls() {
        fill_tls(profile, &lines)?;
    }
    if protocol.sasl || profile.user.is_some() {
        fill_login(profile, &lines)?;
    }
    Ok(remark_on_unused(&lines))
}

fn text(line: &Property) -> Result<String, Mistake> {
    match flaw(&line.value) {
        Some(flaw) => Err(line.mistake(flaw, r"save the file as UTF-8, with \\ for a backslash")),
        None => Ok(line.value.clone()),
    }
}

fn protocol(lines: &Properties, profile: &Profile) -> Result<Protocol, Mistake> {
    const CHOICES: &str = "set security.protocol to PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL";
    if let Some(line) = lines.get("security.protocol") {
        return Protocol::parse(&line.value)
            .ok_or_else(|| line.mistake("has an unknown value", CHOICES));
    }
    // Kafka's clients would connect in plain text, which whoever wrote this did not mean.
    let is_idle = |line: &&Property| {
        (line.key.starts_with("ssl.") && !profile.uses_tls())
            || (line.key.starts_with("sasl.") && profile.user.is_none())
    };
    match lines.unused().find(is_idle) {
        Some(line) => Err(line.mistake("has no effect without a security.protocol", CHOICES)),
        None => Ok(Protocol::default()),
    }
}

fn fill_tls(profile: &mut Profile, lines: &Properties) -> Result<(), Mistake> {
    let find = |inline: [&str; 2], file: &str, store: Store, flags: &str| {
        if let Some(line) = lines.first(&inline) {
            return Ok(Some(Pem::inline(&line.value)));
        }
        // With `probe`, librdkafka looks for the system's authorities.
        let mut location = lines.get(file).filter(|line| !line.is("probe"));
        if let Some(line) = lines
            .get(&store.key("location"))
            .filter(|_| location.is_none())
        {
            store.check_pem(line, lines.get(&store.key("type")), flags)?;
            location = Some(line);
        }
        let path = location.map(text).transpose()?;
        Ok::<_, Mistake>(path.map(|path| Pem::File(path.into())))
    };
    if profile.authorities.is_none() {
        let inline = ["ssl.truststore.certificates", "ssl.ca.pem"];
        profile.authorities = find(inline, "ssl.ca.location", Store::Trust, "--tls-ca")?;
    }
    let flags = "--tls-cert and --tls-key";
    if profile.certificate.is_none() {
        let inline = ["ssl.keystore.certificate.chain", "ssl.certificate.pem"];
        profile.certificate = find(inline, "ssl.certificate.location", Store::Key, flags)?;
    }
    if profile.key.is_none() {
        let inline = ["ssl.keystore.key", "ssl.key.pem"];
        profile.key = find(inline, "ssl.key.location", Store::Key, flags)?;
    }
    Ok(())
}

fn fill_login(profile: &mut Profile, lines: &Properties) -> Result<(), Mistake> {
    let named = lines.first(&["sasl.mechanism", "sasl.mechanisms"]);
    if let Some(line) = named.filter(|_| profile.mechanism.is_none()) {
        let mechanism = Mechanism::from_str(&line.value, true).map_err(|_| {
            let remedy = "use SCRAM-SHA-256, SCRAM-SHA-512 or PLAIN";
            line.mistake("names a mechanism that is not supported", remedy)
        })?;
        profile.mechanism = Some(mechanism);
    }
    let has_password = profile.password.is_some() || profile.password_file.is_some();
    if profile.user.is_some() && has_password {
        return Ok(());
    }
    let (user, password) = match lines.get("sasl.jaas.config") {
        Some(line) => {
            let jaas = Jaas::parse(&line.value).map_err(|complaint| {
                let remedy = "expected a ScramLoginModule or PlainLoginModule, then: required \
                              username=\"NAME\" password=\"PASSWORD\";";
                line.mistake(complaint, remedy)
            })?;
            profile.mechanism = (profile.mechanism).or(jaas.is_plain.then_some(Mechanism::Plain));
            (Some(jaas.user), jaas.password)
        }
        None => {
            let value = |key| lines.get(key).map(text).transpose();
            (value("sasl.username")?, value("sasl.password")?)
        }
    };
    // One user's password is not sent under another's name.
    if profile.user.is_none() || user.is_none() || user == profile.user {
        profile.password = profile.password.take().or(password);
    }
    profile.user = profile.user.take().or(user);
    if profile.user.is_none() {
        let remedy = "add sasl.jaas.config, or sasl.username and sasl.password";
        return Err((lines.origin).mistake("it asks for SASL and names no user", remedy));
    }
    Ok(())
}

fn remark_on_unused(lines: &Properties) -> Option<String> {
    let is_unknown = |line: &&Property| {
        !KNOWN.iter().any(|start| line.key.starts_with(start)) && !lines.is_replaced(line)
    };
    let named = |line: &Property| match (&line.origin, line.name()) {
        (Origin::File(_, Some(number)), name) if name != line.key => format!("line {number}"),
        (_, name) => name.to_owned(),
    };
    let mut names: Vec<_> = lines.unused().filter(is_unknown).map(named).collect();
    if names.len() > MAX_NAMED_LINES {
        let more = names.split_off(MAX_NAMED_LINES).len();
        names.push(format!("and {more} more"));
    }
    let (file, names) = (&lines.origin, names.join(", "));
    (!names.is_empty()).then(|| format!("note: {file}: not used here: {names}"))
}
