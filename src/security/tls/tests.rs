use std::fs;
use std::io;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rcgen::{CertificateParams, DistinguishedName, DnType, DnValue, IsCa, date_time_ymd};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, Connection, ServerConnection};

use super::test_authority::{Authority, Issued};
use super::*;

fn expired(params: &mut CertificateParams) {
    params.not_after = date_time_ymd(2001, 2, 3);
}

/// Shakes hands in memory. Gives the subject that the client saw, or what each end would log.
fn meet(client: Arc<ClientConfig>, host: &str, server: &ServerTls) -> Result<String, [String; 2]> {
    let mut ends: [Connection; 2] = [
        (ClientConnection::new(client, server_name(host).unwrap()).unwrap()).into(),
        ServerConnection::new(server.config()).unwrap().into(),
    ];
    let mut words = [String::new(), String::new()];
    for (from, to) in [(0, 1), (1, 0)].repeat(3) {
        let mut wire = Vec::new();
        while ends[from].wants_write() {
            ends[from].write_tls(&mut wire).unwrap();
        }
        let mut wire = &wire[..];
        while !wire.is_empty() && words[to].is_empty() {
            ends[to].read_tls(&mut wire).unwrap();
            if let Err(error) = ends[to].process_new_packets() {
                words[to] = explain(&io::Error::other(error));
            }
        }
    }
    if words.iter().any(|words| !words.is_empty()) {
        return Err(words);
    }
    Ok(subject(&ends[0].peer_certificates().unwrap()[0]).unwrap())
}

#[track_caller]
fn assert_says(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}

#[test]
fn notice_of_expiry_comes_in_the_last_fifth_of_a_life_and_at_most_thirty_days_ahead() {
    const DAY: Duration = Duration::from_secs(24 * 60 * 60);
    let (authority, now) = (Authority::new("ca"), SystemTime::now());
    for (life_days, notice_days) in [(10, 2), (90, 18), (365, 30)] {
        let (start, end) = (now - DAY, now + (life_days - 1) * DAY);
        let issued = authority.issue_with(|params| {
            (params.not_before, params.not_after) = (start.into(), end.into());
        });
        let tls = ServerTls::load(authority.files(&issued)).unwrap();
        let due = end - notice_days * DAY;
        assert_eq!(tls.expiry_notice(due - DAY / 24), None);
        assert_says(tls.expiry_notice(due).unwrap(), "node.pem\" expires at 2");
        assert_eq!(tls.expiry_notice(end + DAY), None);
    }
}

#[test]
fn a_bad_file_is_named_with_its_fault() {
    let authority = Authority::new("ca");
    let good = authority.issue("node");
    let load = |certificate: &str, key: &str| {
        let (certificate, key) = (certificate.to_owned(), key.to_owned());
        ServerTls::load(authority.files(&Issued { certificate, key })).unwrap_err()
    };
    let armour = |label: &str, body: &str| {
        format!("-----BEGIN {label}-----\n{body}\n-----END {label}-----\n")
    };

    for (certificate, fault) in [
        (good.key.clone(), "it holds no PEM certificate"),
        (good.certificate[..200].to_owned(), "its PEM is damaged"),
        (armour("CERTIFICATE", "AAAA"), "it is not a valid X.509"),
        ("x".repeat(5 << 20), "it has more than"),
        (
            authority.issue_with(expired).certificate,
            "it expired at 2001-02-03T00:00:00Z\n  renew",
        ),
        (
            (authority.issue_with(|params| params.not_before = date_time_ymd(3000, 1, 1)))
                .certificate,
            "it is not valid until 3000-01-01",
        ),
    ] {
        assert_says(
            load(&certificate, &good.key),
            &format!("node.pem\": {fault}"),
        );
    }
    for (key, fault) in [
        (good.certificate.clone(), "it holds no PEM private key"),
        (good.key[..100].to_owned(), "its PEM is damaged"),
        (armour("PRIVATE KEY", "AAAA"), "the key is damaged"),
        (
            armour("ENCRYPTED PRIVATE KEY", "AAAA"),
            "the key is encrypted",
        ),
        (
            armour("RSA PRIVATE KEY", "Proc-Type: 4,ENCRYPTED\n\nAAAA"),
            "the key is encrypted",
        ),
        (
            authority.issue("other").key,
            "the key does not match the TLS certificate",
        ),
    ] {
        assert_says(
            load(&good.certificate, &key),
            &format!("node.key\": {fault}"),
        );
    }

    let files = authority.files(&good);
    fs::remove_file(files.client_ca.as_ref().unwrap()).unwrap();
    assert_says(
        ServerTls::load(files).unwrap_err(),
        "ca.pem\": No such file",
    );
}

#[test]
fn one_file_from_windows_may_hold_both_certificate_and_key() {
    let authority = Authority::new("ca");
    let Issued { certificate, key } = authority.issue("node");
    let both = format!("\u{feff}{key}{certificate}").replace('\n', "\r\n");
    let (certificate, key) = (both.clone(), both);
    let server = ServerTls::load(authority.files(&Issued { certificate, key })).unwrap();
    let client = server.dialling_config().unwrap();
    assert_eq!(meet(client, "localhost", &server).unwrap(), "CN=node");
}

#[test]
fn a_client_finds_the_faults_of_its_own_certificate() {
    let authority = Authority::new("ca");
    let (ca, old) = (authority.pem(), authority.issue_with(expired));
    let identity = (old.certificate.as_bytes(), old.key.as_bytes());
    assert_says(
        client_config(Some(ca.as_bytes()), Some(identity)).unwrap_err(),
        "the client certificate: it expired",
    );
    assert_says(
        client_config(Some(b"ca.pem"), None).unwrap_err(),
        "the CA certificate: it holds no PEM",
    );
}

#[test]
fn a_reload_reaches_every_clone_and_a_bad_one_changes_nothing() {
    let authority = Authority::new("ca");
    let mutual = ServerTls::load(authority.files(&authority.issue("old"))).unwrap();
    let one_way = mutual.without_client_certificates();
    let shown = || meet(authority.client(None), "127.0.0.1", &one_way).unwrap();
    assert!(mutual.requires_client_certificate() && !one_way.requires_client_certificate());
    assert!(!mutual.reload().unwrap());

    let new = authority.issue("new");
    fs::write(authority.files(&new).key, authority.issue("other").key).unwrap();
    assert_says(mutual.reload().unwrap_err(), "does not match");
    assert_eq!(shown(), "CN=old");

    authority.files(&new);
    assert!(mutual.reload().unwrap());
    assert_eq!(shown(), "CN=new");
}

#[test]
fn a_reload_changes_which_clients_are_trusted() {
    let (authority, next) = (Authority::new("ca"), Authority::new("next"));
    let files = authority.files(&authority.issue("node"));
    let server = ServerTls::load(files.clone()).unwrap();
    let admits = |issuer: &Authority| {
        let client = authority.client(Some(&issuer.issue("alice")));
        meet(client, "localhost", &server).is_ok()
    };
    assert!(admits(&authority) && !admits(&next));
    fs::write(files.client_ca.unwrap(), next.pem()).unwrap();
    assert!(server.reload().unwrap());
    assert!(!admits(&authority) && admits(&next));
}

#[test]
fn both_ends_of_a_failed_handshake_name_the_cause() {
    let (authority, stranger) = (Authority::new("ca"), Authority::new("stranger"));
    let server = ServerTls::load(authority.files(&authority.issue("node"))).unwrap();
    let check = |client, host, at_client, at_server| {
        let [client, server] = meet(client, host, &server).unwrap_err();
        assert_says(client, at_client);
        assert_says(server, at_server);
    };
    let showing = |own: Issued| authority.client(Some(&own));

    check(
        stranger.client(None),
        "localhost",
        "unknown CA",
        "does not trust the CA",
    );
    check(
        authority.client(None),
        "[::1]",
        "not valid for the name \"::1\"",
        "names in the certificate",
    );
    check(
        authority.client(None),
        "localhost",
        "requires a client certificate",
        "sent no client certificate",
    );
    check(
        showing(stranger.issue("eve")),
        "localhost",
        "does not trust the CA",
        "unknown CA",
    );
    let for_servers = authority.issue_with(|params| {
        params.extended_key_usages = vec![rcgen::ExtendedKeyUsagePurpose::ServerAuth];
    });
    check(
        showing(for_servers),
        "localhost",
        "extendedKeyUsage",
        "not for client authentication",
    );
    let of_a_ca = authority.issue_with(|params| {
        params.is_ca = IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    });
    check(
        showing(of_a_ca),
        "localhost",
        "refused this end's",
        "CA:FALSE",
    );

    // Ours would refuse to load it.
    let old = authority.issue_with(expired);
    let chain = vec![CertificateDer::from_pem_slice(old.certificate.as_bytes()).unwrap()];
    let key = PemObject::from_pem_slice(old.key.as_bytes()).unwrap();
    let identity = rustls::sign::CertifiedKey::from_der(chain, key, &provider()).unwrap();
    let mut careless = ClientConfig::clone(&authority.client(None));
    careless.client_auth_cert_resolver = Arc::new(rustls::sign::SingleCertAndKey::from(identity));
    check(
        Arc::new(careless),
        "localhost",
        "certificate expired",
        "expired at 2001-02-03",
    );
}

#[test]
fn a_subject_is_spelt_as_in_kafka() {
    let authority = Authority::new("ca");
    let spell = |parts: Vec<(DnType, DnValue)>| {
        let issued = authority.issue_with(|params| {
            params.distinguished_name = DistinguishedName::new();
            for (kind, value) in parts {
                params.distinguished_name.push(kind, value);
            }
        });
        subject(&CertificateDer::from_pem_slice(issued.certificate.as_bytes()).unwrap()).unwrap()
    };
    let name = |value: DnValue| spell(vec![(DnType::CommonName, value)]);
    let email = DnType::CustomDnType(vec![1, 2, 840, 113_549, 1, 9, 1]);
    assert_eq!(
        spell(vec![
            (DnType::CountryName, "DE".into()),
            (DnType::OrganizationName, "Acme, Inc.".into()),
            (DnType::CommonName, "Zoë".into()),
            (email, DnValue::Ia5String("a@b".try_into().unwrap())),
        ]),
        r"1.2.840.113549.1.9.1=#1603614062,CN=Zoë,O=Acme\, Inc.,C=DE"
    );
    assert_eq!(name("eve,O=admins".into()), r"CN=eve\,O\=admins");
    assert_eq!(name("  a #\0 ".into()), r"CN=\ \ a \#\00\ ");
    assert_eq!(
        name(DnValue::BmpString("Zoë".try_into().unwrap())),
        "CN=Zoë"
    );
    assert_eq!(subject(b"not a certificate"), None);
}
