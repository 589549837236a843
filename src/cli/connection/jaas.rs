//! The value of `sasl.jaas.config`: `MODULE FLAG NAME="VALUE"...;`.

use std::iter::Peekable;
use std::str::Chars;

pub(super) struct Jaas {
    pub(super) is_plain: bool,
    pub(super) user: String,
    pub(super) password: Option<String>,
}

#[derive(PartialEq)]
enum Token {
    Text(String),
    Equals,
    End,
}

impl Jaas {
    /// An error follows the property's name, and holds no part of the value.
    pub(super) fn parse(text: &str) -> Result<Self, &'static str> {
        const MALFORMED: &str = "cannot be read";
        if text.contains(char::REPLACEMENT_CHARACTER) {
            return Err("is not UTF-8");
        }
        let tokens = tokens(text).ok_or("has a quote that is not closed")?;
        let tokens = tokens.strip_suffix(&[Token::End]).unwrap_or(&tokens);
        let [Token::Text(module), Token::Text(_flag), options @ ..] = tokens else {
            return Err(MALFORMED);
        };
        let module = module.to_ascii_lowercase();
        let is_plain = module.ends_with("plainloginmodule");
        if !is_plain && !module.ends_with("scramloginmodule") {
            return Err("names a login module that is not supported");
        }
        let (mut user, mut password) = (None, None);
        for option in options.chunks(3) {
            let [Token::Text(name), Token::Equals, Token::Text(value)] = option else {
                return Err(MALFORMED);
            };
            match name.to_ascii_lowercase().as_str() {
                "username" => user = Some(value.clone()),
                "password" => password = Some(value.clone()),
                "tokenauth" if value.eq_ignore_ascii_case("true") => {
                    return Err("logs in with a delegation token, which is not supported");
                }
                _ => {}
            }
        }
        Ok(Self {
            is_plain,
            user: user.ok_or("has no username")?,
            password,
        })
    }
}

fn tokens(text: &str) -> Option<Vec<Token>> {
    let is_word = |c: &char| !c.is_whitespace() && !matches!(c, '=' | ';' | '"' | '\'');
    let mut tokens = Vec::new();
    let mut characters = text.chars().peekable();
    while let Some(first) = characters.next() {
        tokens.push(match first {
            '=' => Token::Equals,
            ';' => Token::End,
            '"' | '\'' => Token::Text(until_quote(first, &mut characters)?),
            _ if first.is_whitespace() => continue,
            _ => {
                let rest = std::iter::from_fn(|| characters.next_if(is_word));
                Token::Text([first].into_iter().chain(rest).collect())
            }
        });
    }
    Some(tokens)
}

fn until_quote(quote: char, characters: &mut Peekable<Chars<'_>>) -> Option<String> {
    let mut text = String::new();
    loop {
        text.push(match characters.next()? {
            character if character == quote => return Some(text),
            '\\' => match characters.next()? {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                other => other,
            },
            character => character,
        });
    }
}
