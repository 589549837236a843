//! A certificate's subject in RFC 2253 form, spelt as Java's `X500Principal` spells it, so that
//! ACLs written for Kafka name the same principals here.

use x509_cert::Certificate;
use x509_cert::attr::AttributeTypeAndValue;
use x509_cert::der::{Any, Decode, Encode, Tag, Tagged};

/// Any other attribute is shown by its number, with its value in hexadecimal.
const KEYWORDS: [(&str, &str); 9] = [
    ("2.5.4.3", "CN"),
    ("2.5.4.6", "C"),
    ("2.5.4.7", "L"),
    ("2.5.4.8", "ST"),
    ("2.5.4.9", "STREET"),
    ("2.5.4.10", "O"),
    ("2.5.4.11", "OU"),
    ("0.9.2342.19200300.100.1.1", "UID"),
    ("0.9.2342.19200300.100.1.25", "DC"),
];

/// Such as `CN=alice,O=Example`. `None` if `certificate` is not DER.
pub fn subject(certificate: &[u8]) -> Option<String> {
    let certificate = Certificate::from_der(certificate).ok()?;
    let mut parts = Vec::new();
    for part in certificate.tbs_certificate().subject().iter_rdn() {
        let attributes: Option<Vec<_>> = part.iter().map(attribute).collect();
        parts.push(attributes?.join("+"));
    }
    parts.reverse();
    Some(parts.join(","))
}

fn attribute(attribute: &AttributeTypeAndValue) -> Option<String> {
    let number = attribute.oid.to_string();
    let keyword = KEYWORDS.iter().find(|(known, _)| *known == number);
    let keyword = keyword.map(|&(_, keyword)| keyword);
    if let (Some(keyword), Some(text)) = (keyword, text(&attribute.value)) {
        return Some(format!("{keyword}={}", escape(&text)));
    }
    let bytes = attribute.value.to_der().ok()?;
    let digits: Vec<_> = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    Some(format!(
        "{}=#{}",
        keyword.unwrap_or(&number),
        digits.concat()
    ))
}

/// Never lossy, or two subjects could be one principal.
fn text(value: &Any) -> Option<String> {
    let bytes = value.value();
    match value.tag() {
        Tag::Utf8String | Tag::PrintableString | Tag::Ia5String => {
            String::from_utf8(bytes.to_vec()).ok()
        }
        Tag::TeletexString => Some(bytes.iter().copied().map(char::from).collect()),
        Tag::BmpString => {
            let (pairs, []) = bytes.as_chunks() else {
                return None;
            };
            let units = pairs.iter().copied().map(u16::from_be_bytes);
            char::decode_utf16(units).map(Result::ok).collect()
        }
        _ => None,
    }
}

fn escape(text: &str) -> String {
    const PADDING: [char; 2] = [' ', '\r'];
    let start = text.len() - text.trim_start_matches(PADDING).len();
    let inner = start..text.trim_end_matches(PADDING).len();
    let mut escaped = String::new();
    for (position, character) in text.char_indices() {
        if character == '\0' {
            escaped.push_str("\\00");
            continue;
        }
        if ",=+<>#;\"\\".contains(character) || !inner.contains(&position) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}
