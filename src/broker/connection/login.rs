//! Carries a SASL login over Kafka's requests: the first, and any repeat of it (KIP-368).
//!
//! No other request is in flight meanwhile, so replies go straight to the stream.

use std::io::IoSlice;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::Hangup;
use super::reader::Reader;
use crate::broker::handlers;
use crate::broker::shard::Shard;
use crate::metadata::{Access, BrokerSettings, quoted};
use crate::protocol::messages::api_versions::ApiVersionsRequest;
use crate::protocol::messages::sasl_authenticate::{
    SaslAuthenticateRequest, SaslAuthenticateResponse,
};
use crate::protocol::messages::sasl_handshake::{SaslHandshakeRequest, SaslHandshakeResponse};
use crate::protocol::{
    ApiKey, ErrorCode, Request, RequestHeader, ScramMechanism, decode_request,
    decode_request_header, encode_response,
};
use crate::runtime;
use crate::runtime::net::Stream;
use crate::security::sasl::{
    DecoyKey, Mechanism, PlainClaim, Proven, Refusal, ScramChallenge, Users,
};

/// Slows guessing, as Kafka's `connection.failed.authentication.delay.ms` does.
pub const REFUSAL_DELAY: Duration = Duration::from_millis(100);
/// On one shard. That many take some seconds, about as long as a client may wait.
const MAX_PLAIN_LOGINS: usize = 1024;
/// A client asks twice if its first version is too new.
const MAX_API_VERSIONS_REQUESTS: usize = 8;

/// What a connection keeps of a login.
#[derive(Clone, Copy, Default)]
pub struct Login {
    expires: Option<Instant>,
}

impl Login {
    /// Only one that ends can be repeated, as in Kafka.
    pub fn is_renewable(self) -> bool {
        self.expires.is_some()
    }

    pub fn has_expired(self) -> bool {
        self.expires.is_some_and(|end| Instant::now() >= end)
    }
}

/// What the logins on one shard share.
pub struct Logins {
    decoy_key: DecoyKey,
    places: async_lock::Semaphore,
    turn: async_lock::Mutex<()>,
}

impl Logins {
    pub fn new(decoy_key: DecoyKey) -> Self {
        Self {
            decoy_key,
            places: async_lock::Semaphore::new(MAX_PLAIN_LOGINS),
            turn: async_lock::Mutex::new(()),
        }
    }

    pub fn users<'a>(&'a self, access: &'a Access) -> Users<'a> {
        let decoy_key = &self.decoy_key;
        Users { access, decoy_key }
    }

    /// Logins queue among themselves first, so other computations wait behind one at most.
    pub async fn verify(&self, claim: PlainClaim) -> Result<Result<Proven, Refusal>, Hangup> {
        // The hangup has the client retry, which it would not after a refusal.
        let place = self.places.try_acquire();
        let _place = place.ok_or(Hangup::TooManyLogins(MAX_PLAIN_LOGINS))?;
        let _turn = self.turn.lock().await;
        Ok(runtime::compute(|| claim.verify()).await)
    }
}

pub fn enabled_mechanisms(settings: &BrokerSettings) -> Vec<Mechanism> {
    let names = settings.sasl_mechanisms.split(',').map(str::trim);
    names.filter_map(Mechanism::parse).collect()
}

/// Whether a frame is a SaslHandshake or a SaslAuthenticate request.
#[inline]
pub fn is_sasl(frame: &[u8]) -> bool {
    let code = frame.first_chunk().map(|code| i16::from_be_bytes(*code));
    code == Some(ApiKey::SaslHandshake.code()) || code == Some(ApiKey::SaslAuthenticate.code())
}

pub struct Dialogue<'a, 'r> {
    shard: &'a Shard,
    stream: &'a Stream,
    reader: &'a mut Reader<'r>,
    /// After version 0 of the handshake, tokens have a length and no header.
    has_bare_tokens: bool,
    /// The request that brought the last token.
    carrier: Option<RequestHeader>,
}

impl<'a, 'r> Dialogue<'a, 'r> {
    pub fn new(shard: &'a Shard, stream: &'a Stream, reader: &'a mut Reader<'r>) -> Self {
        Self {
            shard,
            stream,
            reader,
            has_bare_tokens: false,
            carrier: None,
        }
    }

    /// Takes a new connection's requests until it has proved to be the user that this returns.
    pub async fn log_in(mut self) -> Result<(String, Login), Hangup> {
        for _ in 0..=MAX_API_VERSIONS_REQUESTS {
            let (header, body) = decode_request_header(self.reader.next_small().await?)?;
            if header.key != ApiKey::ApiVersions {
                return self.run(&header, body, None).await;
            }
            let request = decode_request(&header, body)?;
            let versions = handlers::api_versions(header.version, request);
            self.reply::<ApiVersionsRequest>(&header, &versions.await)
                .await?;
        }
        Err(Hangup::NotLoggedIn(ApiKey::ApiVersions))
    }

    /// Repeats the login of `user`, starting with the SASL request in `frame`.
    pub async fn renew(mut self, frame: Bytes, user: &str) -> Result<Login, Hangup> {
        let (header, body) = decode_request_header(frame)?;
        Ok(self.run(&header, body, Some(user)).await?.1)
    }

    /// Answers a SASL request on a connection that has no login to make or to repeat.
    pub async fn decline(self, frame: Bytes) -> Result<(), Hangup> {
        let (header, _) = decode_request_header(frame)?;
        self.reply_out_of_turn(&header).await
    }

    async fn run(
        &mut self,
        header: &RequestHeader,
        body: Bytes,
        same_user: Option<&str>,
    ) -> Result<(String, Login), Hangup> {
        let mechanism = self.agree_on_mechanism(header, body).await?;
        let verdict = match mechanism.scram() {
            Some(mechanism) => self.check_scram(mechanism).await?,
            None => self.check_plain().await?,
        };
        let refusal = match verdict {
            Ok(proven) if same_user.is_none_or(|user| user == proven.user) => {
                return Ok((proven.user, self.confirm(proven.token).await?));
            }
            Ok(_) => Refusal::Invalid("a connection cannot change its user"),
            Err(refusal) => refusal,
        };
        // Logged even if the client does not stay for the answer.
        self.refuse(&refusal).await.ok();
        Err(Hangup::Refused(mechanism, refusal))
    }

    async fn agree_on_mechanism(
        &mut self,
        header: &RequestHeader,
        body: Bytes,
    ) -> Result<Mechanism, Hangup> {
        self.expect(ApiKey::SaslHandshake, header).await?;
        let request: SaslHandshakeRequest = decode_request(header, body)?;
        let settings = self.shard.cluster.settings();
        let enabled = enabled_mechanisms(&settings);
        let chosen = Mechanism::parse(&request.mechanism).filter(|it| enabled.contains(it));
        let response = SaslHandshakeResponse {
            error_code: match chosen {
                Some(_) => ErrorCode::NONE,
                None => ErrorCode::UNSUPPORTED_SASL_MECHANISM,
            },
            mechanisms: enabled.iter().map(|it| it.name().into()).collect(),
        };
        self.reply::<SaslHandshakeRequest>(header, &response)
            .await?;
        self.has_bare_tokens = header.version == 0;
        chosen.ok_or_else(|| {
            Hangup::Mechanism(quoted(&request.mechanism), settings.sasl_mechanisms.clone())
        })
    }

    async fn check_scram(
        &mut self,
        mechanism: ScramMechanism,
    ) -> Result<Result<Proven, Refusal>, Hangup> {
        let hello = self.receive_token().await?;
        let issued = self.with_users(|users| ScramChallenge::issue(mechanism, &hello, users));
        let (challenge, token) = match issued {
            Ok(issued) => issued,
            Err(refusal) => return Ok(Err(refusal)),
        };
        self.send_token(token, 0).await?;
        let proof = self.receive_token().await?;
        Ok(self.with_users(|users| challenge.verify(&proof, users)))
    }

    async fn check_plain(&mut self) -> Result<Result<Proven, Refusal>, Hangup> {
        let token = self.receive_token().await?;
        match self.with_users(|users| PlainClaim::parse(&token, users)) {
            Ok(claim) => self.shard.connections.logins.verify(claim).await,
            Err(refusal) => Ok(Err(refusal)),
        }
    }

    fn with_users<T>(&self, work: impl FnOnce(Users<'_>) -> T) -> T {
        let logins = &self.shard.connections.logins;
        work(logins.users(self.shard.cluster.image().access()))
    }

    async fn confirm(&self, token: Vec<u8>) -> Result<Login, Hangup> {
        let lifetime_ms = self.shard.cluster.settings().login_lifetime_ms;
        self.send_token(token, lifetime_ms as i64).await?;
        let expires = Instant::now().checked_add(Duration::from_millis(lifetime_ms));
        Ok(Login {
            expires: expires.filter(|_| lifetime_ms > 0),
        })
    }

    /// A bare token cannot carry an error, so there the hangup has to tell.
    async fn refuse(&self, refusal: &Refusal) -> Result<(), Hangup> {
        runtime::sleep(REFUSAL_DELAY).await;
        let Some(header) = &self.carrier else {
            return Ok(());
        };
        let response = SaslAuthenticateResponse {
            error_code: ErrorCode::SASL_AUTHENTICATION_FAILED,
            error_message: Some(format!("Authentication failed: {}", refusal.for_client()).into()),
            ..Default::default()
        };
        self.reply::<SaslAuthenticateRequest>(header, &response)
            .await
    }

    async fn receive_token(&mut self) -> Result<Bytes, Hangup> {
        let frame = self.reader.next_small().await?;
        if self.has_bare_tokens {
            return Ok(frame);
        }
        let (header, body) = decode_request_header(frame)?;
        self.expect(ApiKey::SaslAuthenticate, &header).await?;
        let request: SaslAuthenticateRequest = decode_request(&header, body)?;
        self.carrier = Some(header);
        Ok(request.auth_bytes)
    }

    async fn send_token(&self, token: Vec<u8>, session_lifetime_ms: i64) -> Result<(), Hangup> {
        let Some(header) = &self.carrier else {
            let length = (token.len() as u32).to_be_bytes();
            return self.write(&[&length[..], &token].concat()).await;
        };
        let response = SaslAuthenticateResponse {
            auth_bytes: token.into(),
            session_lifetime_ms,
            ..Default::default()
        };
        self.reply::<SaslAuthenticateRequest>(header, &response)
            .await
    }

    async fn expect(&self, key: ApiKey, header: &RequestHeader) -> Result<(), Hangup> {
        if header.key == key {
            return Ok(());
        }
        self.reply_out_of_turn(header).await?;
        Err(Hangup::NotLoggedIn(header.key))
    }

    /// Only the SASL requests get an answer: a stranger's other requests are not even decoded.
    async fn reply_out_of_turn(&self, header: &RequestHeader) -> Result<(), Hangup> {
        let error_code = ErrorCode::ILLEGAL_SASL_STATE;
        match header.key {
            ApiKey::SaslHandshake => {
                let response = SaslHandshakeResponse {
                    error_code,
                    mechanisms: Vec::new(),
                };
                self.reply::<SaslHandshakeRequest>(header, &response).await
            }
            ApiKey::SaslAuthenticate => {
                let response = SaslAuthenticateResponse {
                    error_code,
                    error_message: Some("no SaslHandshake has begun a login".into()),
                    ..Default::default()
                };
                self.reply::<SaslAuthenticateRequest>(header, &response)
                    .await
            }
            _ => Ok(()),
        }
    }

    async fn reply<R: Request>(
        &self,
        header: &RequestHeader,
        response: &R::Response,
    ) -> Result<(), Hangup> {
        let frame = encode_response::<R>(header.correlation_id, header.version, response);
        self.write(&frame.to_bytes()).await
    }

    async fn write(&self, mut bytes: &[u8]) -> Result<(), Hangup> {
        while !bytes.is_empty() {
            let written = self.stream.write_vectored(&[IoSlice::new(bytes)]).await?;
            bytes = &bytes[written..];
        }
        Ok(())
    }
}
