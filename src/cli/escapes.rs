//! Bytes in an argument, where `\n`, `\r`, `\t`, `\0`, `\\` and `\xNN` stand for themselves.

use std::str::{Chars, FromStr};

/// One byte or more.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Delimiter(pub Vec<u8>);

impl FromStr for Delimiter {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match unescape(text)? {
            bytes if bytes.is_empty() => Err("a delimiter cannot be empty"),
            bytes => Ok(Self(bytes)),
        }
    }
}

pub(super) fn unescape(text: &str) -> Result<Vec<u8>, &'static str> {
    const EXPECTED: &str = r"a backslash must begin \n, \r, \t, \0, \\ or \xNN";
    let (mut bytes, mut rest) = (Vec::new(), text.chars());
    while let Some(character) = rest.next() {
        match character {
            '\\' => bytes.push(escaped_byte(&mut rest).ok_or(EXPECTED)?),
            _ => bytes.extend(character.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    Ok(bytes)
}

fn escaped_byte(rest: &mut Chars<'_>) -> Option<u8> {
    Some(match rest.next()? {
        'n' => b'\n',
        'r' => b'\r',
        't' => b'\t',
        '0' => 0,
        '\\' => b'\\',
        'x' => (rest.next()?.to_digit(16)? * 16 + rest.next()?.to_digit(16)?) as u8,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_stand_for_bytes_and_a_stray_backslash_is_refused() {
        assert_eq!(
            unescape(r"é\n\r\t\0\\\xfF").unwrap(),
            b"\xc3\xa9\n\r\t\0\\\xff"
        );
        for text in [r"\", r"\q", r"\x1", r"\xé0", ""] {
            assert!(text.parse::<Delimiter>().is_err(), "{text}");
        }
    }
}
