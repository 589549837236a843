//! Java's key stores and trust stores, of which only those in PEM can be read.

use super::Property;
use crate::cli::origin::Mistake;

#[derive(Clone, Copy)]
pub(in crate::cli) enum Store {
    Key,
    Trust,
}

impl Store {
    /// Such as `ssl.keystore.type` for `type`.
    pub(in crate::cli) fn key(self, ending: &str) -> String {
        match self {
            Self::Key => format!("ssl.keystore.{ending}"),
            Self::Trust => format!("ssl.truststore.{ending}"),
        }
    }

    /// `flags` are those that would take the converted file in place of this line.
    pub(in crate::cli) fn check_pem(
        self,
        location: &Property,
        kind: Option<&Property>,
        flags: &str,
    ) -> Result<(), Mistake> {
        let name = location.value.to_ascii_lowercase();
        let is_named_pem = name.ends_with(".pem") || name.ends_with(".crt");
        if kind.map_or(is_named_pem, |kind| kind.is("PEM")) {
            return Ok(());
        }
        let conversion = match self {
            Self::Key => {
                "`openssl pkcs12 -in STORE -noenc -out key.pem` (for JKS, after `keytool \
                 -importkeystore -deststoretype PKCS12`)"
            }
            Self::Trust => "`keytool -list -rfc -keystore STORE > ca.pem`",
        };
        Err(location.mistake(
            "names a JKS or PKCS12 store, and only PEM is read",
            format!(
                "convert it with {conversion}; then name that file here with {}=PEM, or give it \
                 to {flags}",
                self.key("type")
            ),
        ))
    }
}
