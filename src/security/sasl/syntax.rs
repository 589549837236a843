//! How SCRAM spells its messages: attributes such as `r=nonce`, with commas between.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::keys::random_salt;

pub fn encode(bytes: impl AsRef<[u8]>) -> String {
    STANDARD.encode(bytes)
}

pub fn decode(text: &str) -> Option<Vec<u8>> {
    STANDARD.decode(text).ok()
}

/// Letters and digits only, since not every client takes all that the RFC allows.
pub fn random_nonce() -> String {
    encode(random_salt()).replace(['+', '/', '='], "")
}

/// The values of a message's first attributes, which must have these names. Any further ones are
/// extensions, which the RFC has us ignore.
pub fn attributes<'a, const N: usize>(message: &'a str, names: [&str; N]) -> Option<[&'a str; N]> {
    let mut attributes = message.split(',');
    let mut values = [""; N];
    for (value, name) in values.iter_mut().zip(names) {
        *value = attributes.next()?.strip_prefix(name)?.strip_prefix('=')?;
    }
    Some(values)
}

pub fn escape_name(name: &str) -> String {
    name.replace('=', "=3D").replace(',', "=2C")
}

#[cfg(feature = "broker")]
pub fn unescape_name(escaped: &str) -> Option<String> {
    let name = escaped.replace("=2C", ",").replace("=3D", "=");
    (escape_name(&name) == escaped).then_some(name)
}
