//! Cuts the input into records, on a thread of its own so that a slow writer holds nothing up.

use std::io::{self, BufRead, BufReader, Read};
use std::{mem, thread};

use tokio::sync::mpsc;

use super::json;
use crate::cli::size::Size;

const BUFFER_BYTES: usize = 64 << 10;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const UTF16_MARKS: [&[u8]; 2] = [b"\xff\xfe", b"\xfe\xff"];
/// JSON takes up to six bytes for one, and more for a header's framing.
const MAX_JSON_GROWTH: usize = 8;

/// What the input says of one record.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Entry {
    pub topic: Option<String>,
    pub partition: Option<i32>,
    pub timestamp: Option<i64>,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<Header>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Header {
    pub name: String,
    pub value: Option<Vec<u8>>,
}

pub(super) struct Syntax {
    pub framing: Framing,
    pub layout: Layout,
    pub max_record_bytes: usize,
}

#[derive(PartialEq)]
pub(super) enum Framing {
    /// Text: a byte-order mark, and a carriage return before a line feed, are no part of a record.
    Lines,
    Delimited(Vec<u8>),
    Whole,
}

#[derive(PartialEq)]
pub(super) enum Layout {
    Value,
    KeyThenValue(Vec<u8>),
    Json,
}

/// With its place in the input, counted from 1. An error is a cause and a remedy.
type Numbered = (u64, Result<Entry, String>);

impl Syntax {
    /// What the input is counted in.
    pub(super) fn unit(&self) -> &'static str {
        match self.framing {
            Framing::Lines => "line",
            _ => "record",
        }
    }

    fn delimiter(&self) -> Option<&[u8]> {
        match &self.framing {
            Framing::Lines => Some(b"\n"),
            Framing::Delimited(delimiter) => Some(delimiter),
            Framing::Whole => None,
        }
    }

    /// The next piece without its delimiter, or `None` at the end of the input.
    fn cut(&self, input: &mut impl BufRead, is_first: bool) -> Result<Option<Vec<u8>>, String> {
        let growth = if self.layout == Layout::Json {
            MAX_JSON_GROWTH
        } else {
            1
        };
        let limit = (self.max_record_bytes * growth) as u64;
        let (mut input, mut piece) = (input.take(limit + 1), Vec::new());
        let is_delimited = match self.delimiter() {
            Some(delimiter) => read_through(&mut input, delimiter, &mut piece),
            None => input.read_to_end(&mut piece).map(|_| false),
        };
        let is_delimited = is_delimited.map_err(|error| format!("cannot read it: {error}"))?;
        if !is_delimited && input.limit() == 0 {
            let limit = Size(limit);
            return Err(format!(
                "it is longer than {limit}\n  raise --max-message-bytes"
            ));
        }
        if self.framing == Framing::Lines {
            if is_first && UTF16_MARKS.iter().any(|mark| piece.starts_with(mark)) {
                return Err(
                    "the input is UTF-16\n  convert it with `iconv -f utf-16 -t utf-8`".into(),
                );
            }
            if is_first && piece.starts_with(BYTE_ORDER_MARK) {
                piece.drain(..BYTE_ORDER_MARK.len());
            }
            piece.pop_if(|last| is_delimited && *last == b'\r');
        }
        let is_empty_whole = is_first && self.framing == Framing::Whole;
        Ok((is_delimited || is_empty_whole || !piece.is_empty()).then_some(piece))
    }

    /// `None` for a blank line among JSON.
    fn parse(&self, mut piece: Vec<u8>) -> Option<Result<Entry, String>> {
        const NO_KEY: &str = "it has no key delimiter\n  give every record a key, or use --json";
        let mut entry = Entry::default();
        match &self.layout {
            Layout::Json if piece.trim_ascii().is_empty() => return None,
            Layout::Json => return Some(json::parse(&piece)),
            Layout::Value => {}
            Layout::KeyThenValue(delimiter) => {
                let Some(at) = (piece.windows(delimiter.len())).position(|it| it == delimiter)
                else {
                    return Some(Err(NO_KEY.into()));
                };
                entry.key = Some(piece[..at].to_vec());
                piece.drain(..at + delimiter.len());
            }
        }
        entry.value = Some(piece);
        Some(Ok(entry))
    }

    /// Hands over what it has before each wait for input, until the end, an error, or a refusal.
    fn read(&self, input: impl Read, mut hand_over: impl FnMut(Vec<Numbered>) -> bool) {
        let mut input = BufReader::with_capacity(BUFFER_BYTES, input);
        let mut entries = Vec::new();
        for number in 1.. {
            let entry = match self.cut(&mut input, number == 1) {
                Ok(Some(piece)) => self.parse(piece),
                Ok(None) => break,
                Err(cause) => Some(Err(cause)),
            };
            let is_last = matches!(entry, Some(Err(_))) || self.framing == Framing::Whole;
            entries.extend(entry.map(|entry| (number, entry)));
            if is_last {
                break;
            }
            let is_buffered = |end: &[u8]| input.buffer().windows(end.len()).any(|it| it == end);
            if !self.delimiter().is_some_and(is_buffered) && !hand_over(mem::take(&mut entries)) {
                return;
            }
        }
        hand_over(entries);
    }
}

/// Appends what comes before the delimiter. False if the input ends first.
fn read_through(
    input: &mut impl BufRead,
    delimiter: &[u8],
    into: &mut Vec<u8>,
) -> io::Result<bool> {
    while input.read_until(delimiter[delimiter.len() - 1], into)? > 0 {
        if into.ends_with(delimiter) {
            into.truncate(into.len() - delimiter.len());
            return Ok(true);
        }
    }
    Ok(false)
}

pub(super) fn read_in_background(syntax: Syntax) -> io::Result<mpsc::Receiver<Vec<Numbered>>> {
    let (sender, receiver) = mpsc::channel(2);
    let read = move || syntax.read(io::stdin(), |some| sender.blocking_send(some).is_ok());
    thread::Builder::new().name("input".into()).spawn(read)?;
    Ok(receiver)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(framing: Framing, layout: Layout, input: &[u8]) -> Vec<Numbered> {
        let syntax = Syntax {
            framing,
            layout,
            max_record_bytes: 16,
        };
        let mut entries = Vec::new();
        syntax.read(input, |some| {
            entries.extend(some);
            true
        });
        entries
    }

    fn values(framing: Framing, input: &[u8]) -> Vec<Vec<u8>> {
        let entries = read(framing, Layout::Value, input).into_iter();
        entries.map(|it| it.1.unwrap().value.unwrap()).collect()
    }

    #[test]
    fn lines_are_the_same_however_the_file_was_saved() {
        for input in ["a\n\n b\n", "a\n\n b", "\u{feff}a\r\n\r\n b\r\n"] {
            let expected = [&b"a"[..], b"", b" b"];
            assert_eq!(values(Framing::Lines, input.as_bytes()), expected);
        }
        assert!(values(Framing::Lines, b"").is_empty());
    }

    #[test]
    fn with_a_delimiter_or_none_every_other_byte_is_kept() {
        let pieces = values(Framing::Delimited(b"||".into()), b"\xff\xfe|a\r\n||||b|");
        assert_eq!(pieces, [&b"\xff\xfe|a\r\n"[..], b"", b"b|"]);
        assert_eq!(values(Framing::Whole, b"a\r\nb\n"), [b"a\r\nb\n"]);
        assert_eq!(values(Framing::Whole, b""), [b""]);
    }

    #[test]
    fn reading_ends_at_the_first_mistake_which_has_its_lines_number() {
        let keyed = || Layout::KeyThenValue(b":".into());
        for (layout, input, line, cause) in [
            (keyed(), &b"k:v:w\nv\nk:v\n"[..], 2, "no key delimiter"),
            (keyed(), b":\nk:0123456789abcde\n", 2, "longer than 16B"),
            (Layout::Value, b"\xff\xfea\0\n\0", 1, "UTF-16"),
            (Layout::Json, b"\n \r\n{\n}\n", 3, "jq -c"),
        ] {
            let (number, last) = read(Framing::Lines, layout, input).pop().unwrap();
            assert_eq!(number, line, "{cause}");
            assert!(last.unwrap_err().contains(cause), "{cause}");
        }
    }
}
