//! What a caller must show. It follows from the node's Kafka listeners, so that HTTP is never the
//! easier way in.

use axum::http::StatusCode;

use crate::http::Rejection;
use crate::http::server::Remote;
use crate::peer::is_loopback;

/// The default is that of a node with only plain, open listeners.
#[derive(Clone, Copy, Debug, Default)]
pub struct Terms {
    /// Unless the caller is on this host.
    pub needs_tls: bool,
    pub takes_password: bool,
    pub password_needs_certificate: bool,
    /// With no password.
    pub takes_certificate: bool,
}

/// Who a caller gets to be.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Identity<'a> {
    Anonymous,
    /// The user of its password, if that is right.
    User,
    Subject(&'a str),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Lack {
    #[error(
        "this node serves other hosts only over TLS; start it with --http-tls, and use https://"
    )]
    Tls,
    #[error("this node requires a client certificate, over https://")]
    Certificate,
    #[error("this node requires a login: give a user name and password with Basic authentication")]
    Password,
}

impl Terms {
    pub fn is_open(self) -> bool {
        !self.takes_password && !self.takes_certificate
    }

    /// Whether nobody gets in without one.
    pub fn needs_certificate(self) -> bool {
        self.password_needs_certificate || (self.takes_certificate && !self.takes_password)
    }

    /// A password is asked for last, so that no browser sends one where it would be refused.
    pub(super) fn judge(self, remote: &Remote, has_password: bool) -> Result<Identity<'_>, Lack> {
        if self.needs_tls && !remote.is_encrypted && !is_loopback(remote.address.ip()) {
            return Err(Lack::Tls);
        }
        match remote.subject.as_deref() {
            _ if self.is_open() => Ok(Identity::Anonymous),
            None if self.needs_certificate() => Err(Lack::Certificate),
            _ if has_password && self.takes_password => Ok(Identity::User),
            Some(subject) if self.takes_certificate => Ok(Identity::Subject(subject)),
            _ => Err(Lack::Password),
        }
    }
}

impl From<Lack> for Rejection {
    fn from(lack: Lack) -> Self {
        let status = match lack {
            Lack::Password => StatusCode::UNAUTHORIZED,
            Lack::Tls | Lack::Certificate => StatusCode::FORBIDDEN,
        };
        Self::new(status, lack.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::Identity::{Anonymous, Subject, User};
    use super::*;

    fn remote(address: &str, is_encrypted: bool, subject: Option<&str>) -> Remote {
        Remote {
            address: address.parse().unwrap(),
            is_encrypted,
            subject: subject.map(Into::into),
        }
    }

    #[test]
    fn a_caller_needs_what_a_kafka_client_needs() {
        use Lack::{Certificate as NoCertificate, Password as NoPassword};
        let [bare, certified] = [None, Some("CN=a")].map(|it| remote("192.0.2.1:1", true, it));
        // For a caller with nothing, a password, a certificate, and both.
        let verdicts = |takes_password, password_needs_certificate, takes_certificate| {
            let terms = Terms {
                needs_tls: true,
                takes_password,
                password_needs_certificate,
                takes_certificate,
            };
            [
                (&bare, false),
                (&bare, true),
                (&certified, false),
                (&certified, true),
            ]
            .map(|(remote, has_password)| terms.judge(remote, has_password))
        };
        let subject = || Ok(Subject("CN=a"));
        assert_eq!(
            verdicts(false, false, false),
            [(); 4].map(|()| Ok(Anonymous))
        );
        assert_eq!(
            verdicts(true, false, false),
            [Err(NoPassword), Ok(User), Err(NoPassword), Ok(User)]
        );
        assert_eq!(
            verdicts(false, false, true),
            [Err(NoCertificate), Err(NoCertificate), subject(), subject()]
        );
        assert_eq!(
            verdicts(true, true, false),
            [
                Err(NoCertificate),
                Err(NoCertificate),
                Err(NoPassword),
                Ok(User)
            ]
        );
        assert_eq!(
            verdicts(true, false, true),
            [Err(NoPassword), Ok(User), subject(), Ok(User)]
        );
    }

    #[test]
    fn where_clients_use_tls_only_this_host_may_do_without() {
        let terms = Terms {
            needs_tls: true,
            takes_password: true,
            ..Terms::default()
        };
        assert_eq!(
            terms.judge(&remote("192.0.2.1:1", false, None), true),
            Err(Lack::Tls)
        );
        assert_eq!(terms.judge(&remote("[::1]:1", false, None), true), Ok(User));
    }
}
