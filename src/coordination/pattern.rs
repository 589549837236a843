//! A regular expression over topic names or transactional ids.
//!
//! It is compiled to a DFA of bounded size, so a match takes one step for each byte of the name
//! whatever the expression. Names are nearly always ASCII, so there are no Unicode classes.

use std::cmp::Ordering;
use std::sync::Arc;

use regex_automata::dfa::{Automaton, StartKind, dense};
use regex_automata::nfa::thompson;
use regex_automata::util::syntax;
use regex_automata::{Anchored, Input};

use crate::protocol::Str;

const MAX_PATTERN_BYTES: usize = 4096;
/// What an expression compiles to.
const MAX_AUTOMATON_BYTES: usize = 1 << 20;

/// Compares by its text.
#[derive(Clone, Debug)]
pub struct Pattern {
    text: Str,
    automaton: Arc<dense::DFA<Vec<u32>>>,
}

impl Pattern {
    /// The error is a reason for the client.
    pub fn compile(text: &str) -> Result<Self, String> {
        if text.len() > MAX_PATTERN_BYTES {
            return Err(format!("it is longer than {MAX_PATTERN_BYTES} bytes"));
        }
        let expression = from_re2(text);
        let syntax = syntax::Config::new().unicode(false).utf8(false);
        // On its own first: `a)(b` is sound only inside the group that is put around it.
        syntax::parse_with(&expression, &syntax).map_err(|error| error.to_string())?;
        let limit = Some(MAX_AUTOMATON_BYTES);
        let limits = dense::Config::new()
            .start_kind(StartKind::Anchored)
            .accelerate(false)
            .dfa_size_limit(limit)
            .determinize_size_limit(limit);
        let automaton = dense::Builder::new()
            .configure(limits)
            .syntax(syntax)
            .thompson(thompson::Config::new().nfa_size_limit(limit))
            .build(&format!(r"(?:{expression})\z"))
            .map_err(|_| "it is too complex")?;
        Ok(Self {
            text: Str::copy_from(text),
            automaton: Arc::new(automaton),
        })
    }

    pub fn text(&self) -> &Str {
        &self.text
    }

    /// Whether it matches the whole of `name`.
    pub fn matches(&self, name: &str) -> bool {
        let input = Input::new(name).anchored(Anchored::Yes);
        matches!(self.automaton.try_search_fwd(&input), Ok(Some(_)))
    }

    pub fn automaton_bytes(&self) -> usize {
        self.automaton.memory_usage()
    }
}

/// Rewrites what RE2 has and Rust's syntax lacks: `\Q...\E`, which Java's `Pattern.quote` produces,
/// and a plain hyphen after a class, as in `[\w-.]`.
fn from_re2(text: &str) -> String {
    let mut escaped = String::new();
    let mut rest = text;
    while let Some((plain, after)) = rest.split_once('\\') {
        escaped += plain;
        if let Some(quotation) = after.strip_prefix('Q') {
            let (literal, tail) = quotation.split_once(r"\E").unwrap_or((quotation, ""));
            escaped.extend(literal.bytes().map(|byte| format!(r"\x{byte:02x}")));
            rest = tail;
        } else {
            let (operand, tail) = after.split_at(after.ceil_char_boundary(1));
            escaped.extend(["\\", operand]);
            if matches!(operand, "d" | "D" | "s" | "S" | "w" | "W") && tail.starts_with('-') {
                escaped.push('\\');
            }
            rest = tail;
        }
    }
    escaped + rest
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for Pattern {}

impl PartialOrd for Pattern {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Pattern {
    fn cmp(&self, other: &Self) -> Ordering {
        self.text.cmp(&other.text)
    }
}
