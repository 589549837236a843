//! What a connection says for itself: it agrees on versions, and logs in.

use std::collections::HashMap;
use std::time::Duration;

use tokio::io::AsyncWrite;
use tokio::time::Instant;

use super::socket::{Failure, Outlet};
use super::{Shared, decode};
use crate::client::{Error, ErrorKind, Sasl};
use crate::protocol::messages::api_versions::ApiVersionsRequest;
use crate::protocol::messages::sasl_authenticate::SaslAuthenticateRequest;
use crate::protocol::messages::sasl_handshake::SaslHandshakeRequest;
use crate::protocol::{ApiKey, ErrorCode, Request, encode_request};
use crate::security::sasl::ClientLogin;

/// The connection's callers count theirs from 1.
const CORRELATION_ID: i32 = 0;
/// After version 0, tokens travel outside requests.
const HANDSHAKE_VERSION: i16 = 1;

/// The newest version that both ends know, of each API that has one.
pub type Versions = HashMap<i16, i16>;

pub struct Greeter<'a, W> {
    pub outlet: Outlet<'a, W>,
    pub shared: &'a Shared,
}

impl<W: AsyncWrite + Unpin> Greeter<'_, W> {
    pub async fn agree_versions(&mut self) -> Result<Versions, Failure> {
        let request = ApiVersionsRequest {
            client_software_name: "ringwake".into(),
            client_software_version: env!("CARGO_PKG_VERSION").into(),
        };
        let mut response = self.ask(3, &request).await?;
        if response.error_code == ErrorCode::UNSUPPORTED_VERSION {
            response = self.ask(0, &request).await?;
        }
        Error::check(response.error_code, None)?;
        let agreed = response.api_keys.iter().filter_map(|api| {
            let ours = ApiKey::from_code(api.api_key)?.versions();
            let newest = api.max_version.min(*ours.end());
            (newest >= api.min_version.max(*ours.start())).then_some((api.api_key, newest))
        });
        Ok(agreed.collect())
    }

    /// Logs in, if the client has a user. Returns when to do so again, if the broker wants that.
    pub async fn log_in(&mut self, versions: &Versions) -> Result<Option<Instant>, Failure> {
        let Some(sasl) = &self.shared.settings.sasl else {
            return Ok(None);
        };
        let address = &self.shared.address;
        let outcome = self.prove(sasl, versions).await;
        outcome.map_err(|failure| match failure {
            Failure::Refused(error) => {
                let what = format!("cannot log in to {address} as {:?}", sasl.user);
                error.within(what).into()
            }
            other => other,
        })
    }

    async fn prove(
        &mut self,
        sasl: &Sasl,
        versions: &Versions,
    ) -> Result<Option<Instant>, Failure> {
        let Some(&version) = versions.get(&ApiKey::SaslAuthenticate.code()) else {
            let message = "it has no SASL, or that of a Kafka older than 1.0";
            return Err(Error::new(ErrorKind::Unsupported, message).into());
        };
        let started = Instant::now();
        self.name_mechanism(sasl).await?;
        let (mut login, mut token) = ClientLogin::start(sasl.mechanism, &sasl.user, &sasl.password);
        loop {
            let auth_bytes = token.into();
            let request = SaslAuthenticateRequest { auth_bytes };
            let response = self.ask(version, &request).await?;
            Error::check(response.error_code, response.error_message.as_deref())?;
            // Salting the password takes milliseconds, which the runtime's other tasks lack.
            let stepping = move || (login.step(&response.auth_bytes), login);
            let stepped = tokio::task::spawn_blocking(stepping).await;
            let stopped = |_| Error::new(ErrorKind::Closed, "the runtime has stopped");
            match stepped.map_err(stopped)? {
                (Ok(Some(next)), rest) => (token, login) = (next, rest),
                (Ok(None), _) => return Ok(renewal_time(started, response.session_lifetime_ms)),
                (Err(error), _) => {
                    return Err(Error::new(ErrorKind::Authentication, error.to_string()).into());
                }
            }
        }
    }

    async fn name_mechanism(&mut self, sasl: &Sasl) -> Result<(), Failure> {
        let mechanism = sasl.mechanism.name().into();
        let request = SaslHandshakeRequest { mechanism };
        let response = self.ask(HANDSHAKE_VERSION, &request).await?;
        let offered: Vec<_> = response.mechanisms.iter().map(|it| it.as_str()).collect();
        let explanation = match response.error_code {
            ErrorCode::UNSUPPORTED_SASL_MECHANISM => {
                format!("it offers [{}], not {}", offered.join(", "), sasl.mechanism)
            }
            ErrorCode::ILLEGAL_SASL_STATE => "this port takes no SASL login".to_owned(),
            _ => String::new(),
        };
        Ok(Error::check(response.error_code, Some(&explanation))?)
    }

    async fn ask<R: Request>(&mut self, version: i16, request: &R) -> Result<R::Response, Failure> {
        let client_id = &self.shared.settings.client_id;
        let frame = encode_request(CORRELATION_ID, version, client_id, request);
        let reply = self.outlet.exchange(frame).await?;
        let address = &self.shared.address;
        Ok(decode::<R>(address, version, CORRELATION_ID, reply)?)
    }
}

/// Well before the session ends, since a request may wait behind a long poll before the broker
/// reads it (KIP-368). The share varies so that connections do not all renew together.
fn renewal_time(started: Instant, lifetime_ms: i64) -> Option<Instant> {
    let lifetime = Duration::from_millis(lifetime_ms.try_into().ok().filter(|ms| *ms > 0)?);
    started.checked_add(lifetime.mul_f64(0.7 + fastrand::f64() * 0.15))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_is_renewed_before_it_ends_and_only_if_it_ends() {
        let now = Instant::now();
        let after = renewal_time(now, 10_000).unwrap() - now;
        assert!((6_999..=8_500).contains(&after.as_millis()), "{after:?}");
        assert_eq!(renewal_time(now, 0), None);
        assert_eq!(renewal_time(now, -1), None);
        assert!(renewal_time(now, i64::MAX).is_none_or(|at| at > now));
    }
}
