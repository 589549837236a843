//! Puts a failed handshake into words, for whichever end it failed on.

use std::io::{self, ErrorKind};
use std::time::Duration;

use rustls::pki_types::UnixTime;
use rustls::{AlertDescription, CertificateError, Error, InvalidMessage};
use x509_cert::der::DateTime;

/// Whether TLS itself failed, and not the connection under it. Trying again will not help.
///
/// In TLS 1.3 a client learns that its certificate was refused from its first read.
pub fn is_refusal(error: &io::Error) -> bool {
    cause(error).is_some()
}

/// The cause of a failed handshake and what to do about it, on one line that is safe to log.
/// "It" is the other end.
pub fn explain(error: &io::Error) -> String {
    let words = match (cause(error), error.kind()) {
        (Some(cause), _) => explain_refusal(cause),
        (None, ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe) => {
            "it closed the connection during the TLS handshake; check that both ends use TLS on \
             this port, and see its log"
                .to_owned()
        }
        (None, _) => error.to_string(),
    };
    // The names in a certificate are a stranger's text.
    words.replace(char::is_control, "\u{fffd}")
}

fn cause(error: &io::Error) -> Option<&Error> {
    error.get_ref()?.downcast_ref()
}

fn explain_refusal(error: &Error) -> String {
    match error {
        Error::InvalidMessage(
            InvalidMessage::InvalidContentType | InvalidMessage::UnknownProtocolVersion,
        ) => "it sent plain text where TLS was expected; both ends must use TLS on this port \
              (security.protocol SSL or SASL_SSL)"
            .to_owned(),
        Error::NoCertificatesPresented => {
            "it sent no client certificate, and this port requires one".to_owned()
        }
        Error::InvalidCertificate(error) => {
            format!("its certificate {}", explain_certificate(error))
        }
        Error::AlertReceived(alert) => explain_alert(*alert),
        Error::PeerIncompatible(detail) => format!(
            "it has no TLS version or cipher in common with this end ({detail:?}); it needs TLS \
             1.3, or 1.2 with ECDHE and AES-GCM or ChaCha20"
        ),
        other => format!("TLS failed: {other}"),
    }
}

fn explain_certificate(error: &CertificateError) -> String {
    match error {
        // The second is what an authority of the same name with another key gives.
        CertificateError::UnknownIssuer | CertificateError::BadSignature => {
            "is from an unknown CA; trust the CA that issued it, or have it send its intermediate \
             certificates"
                .to_owned()
        }
        CertificateError::ExpiredContext { not_after, .. } => {
            format!("expired at {}; it must be renewed", date(*not_after))
        }
        CertificateError::NotValidYetContext { not_before, .. } => {
            format!(
                "is not valid until {}; check both clocks",
                date(*not_before)
            )
        }
        CertificateError::NotValidForNameContext {
            expected,
            presented,
        } => format!(
            "is not valid for the name {:?}; connect by a name in its subjectAltName, which has [{}]",
            expected.to_str(),
            presented.join(", ")
        ),
        CertificateError::InvalidPurposeContext { required, .. } => {
            format!("is not for {required}; add that to its extendedKeyUsage")
        }
        // rustls passes these on from its verifier, whose types it does not export.
        CertificateError::Other(other) => match format!("{:?}", other.0).as_str() {
            "CaUsedAsEndEntity" => "is that of a CA; it needs one with CA:FALSE".to_owned(),
            "UnsupportedCertVersion" => {
                "is of X.509 version 1; issue it again with an extension, such as subjectAltName"
                    .to_owned()
            }
            name => format!("is invalid: {name}"),
        },
        other => format!("is invalid: {other}"),
    }
}

fn explain_alert(alert: AlertDescription) -> String {
    let meaning = match alert {
        AlertDescription::CertificateRequired => "it requires a client certificate",
        AlertDescription::UnknownCA | AlertDescription::DecryptError => {
            "it does not trust the CA that issued this end's certificate"
        }
        AlertDescription::CertificateExpired => {
            "it finds this end's certificate expired, or not yet valid"
        }
        AlertDescription::UnsupportedCertificate => {
            "it refused this end's certificate; check its extendedKeyUsage"
        }
        AlertDescription::BadCertificate | AlertDescription::CertificateUnknown => {
            "it refused this end's certificate, or got none; check the CA that it trusts, and the \
             names in the certificate"
        }
        AlertDescription::ProtocolVersion => "it speaks neither TLS 1.2 nor TLS 1.3",
        AlertDescription::HandshakeFailure => {
            "it has no cipher in common with this end, or requires a client certificate"
        }
        _ => "it ended the TLS connection",
    };
    format!("{meaning} (TLS alert {alert:?})")
}

fn date(time: UnixTime) -> String {
    DateTime::from_unix_duration(Duration::from_secs(time.as_secs()))
        .map_or_else(|_| format!("{time:?}"), |date| date.to_string())
}
