//! A topic's setting as an argument: `NAME=VALUE`.

use std::str::FromStr;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Setting {
    pub name: String,
    pub value: String,
}

impl FromStr for Setting {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected NAME=VALUE, such as cleanup.policy=compact";
        let (name, value) = text.split_once('=').ok_or(EXPECTED)?;
        let (name, value) = (name.trim().to_owned(), value.trim().to_owned());
        Ok(Self { name, value })
    }
}
