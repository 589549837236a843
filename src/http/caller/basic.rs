//! Basic authentication (RFC 7617).
//!
//! Every request brings the password, and deriving keys from it takes milliseconds. So one that
//! was right is remembered, as a keyed hash, for as long as the user's credentials stay the same.

use std::net::SocketAddr;
use std::sync::Mutex;
use std::time::Instant;

use axum::http::{HeaderValue, StatusCode};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::hmac::{self, HMAC_SHA256};
use ring::rand::SystemRandom;

use crate::broker::{self, Credentials, LoginFailure};
use crate::http::recent::Recent;
use crate::http::{Rejection, lock};

const MAX_REMEMBERED_USERS: usize = 1024;

pub(super) struct Passwords {
    key: hmac::Key,
    proven: Mutex<Recent<String, (hmac::Tag, Credentials)>>,
}

impl Passwords {
    pub fn new() -> Self {
        let key = hmac::Key::generate(HMAC_SHA256, &SystemRandom::new());
        Self {
            key: key.expect("the kernel has random numbers"),
            proven: Mutex::new(Recent::new(MAX_REMEMBERED_USERS)),
        }
    }

    /// Gives the user, if the `Authorization` header has its password.
    pub async fn check(
        &self,
        broker: &broker::Handle,
        header: &HeaderValue,
        from: SocketAddr,
    ) -> Result<String, Rejection> {
        let (user, password) = parse(header).ok_or_else(|| {
            let message = "the Authorization header must be Basic, and USER:PASSWORD in base64";
            Rejection::new(StatusCode::UNAUTHORIZED, message)
        })?;
        let remembered = lock(&self.proven).get(&user, Instant::now());
        if let Some((tag, credentials)) = remembered
            && hmac::verify(&self.key, &password, tag.as_ref()).is_ok()
            && broker.credentials(&user).await == Some(credentials)
        {
            return Ok(user);
        }
        let credentials = broker.check_password(&user, &password, from).await?;
        let proof = (hmac::sign(&self.key, &password), credentials);
        lock(&self.proven).insert(user.clone(), proof, Instant::now());
        Ok(user)
    }
}

fn parse(header: &HeaderValue) -> Option<(String, Vec<u8>)> {
    let (scheme, token) = header.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("basic").then_some(())?;
    let pair = STANDARD.decode(token.trim()).ok()?;
    let colon = pair.iter().position(|byte| *byte == b':')?;
    let user = str::from_utf8(&pair[..colon]).ok()?;
    Some((user.to_owned(), pair[colon + 1..].to_vec()))
}

impl From<LoginFailure> for Rejection {
    fn from(failure: LoginFailure) -> Self {
        match failure {
            LoginFailure::Refused(why) => Self::new(StatusCode::UNAUTHORIZED, why.for_client()),
            other => Self::new(StatusCode::SERVICE_UNAVAILABLE, other.to_string()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_may_hold_colons_and_the_scheme_any_case() {
        let header = format!("bAsIc  {}", STANDARD.encode("zoë:a:b"));
        let parsed = parse(&header.parse().unwrap());
        assert_eq!(parsed, Some(("zoë".to_owned(), b"a:b".to_vec())));
    }

    #[test]
    fn anything_else_is_not_a_login() {
        // The last two are "alice", and a user name that is not UTF-8.
        for header in [
            "",
            "Basic",
            "Bearer YTpi",
            "Basic !",
            "Basic YWxpY2U=",
            "Basic /zpi",
        ] {
            assert_eq!(parse(&header.parse().unwrap()), None, "{header}");
        }
    }
}
