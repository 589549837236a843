use super::*;
use crate::peer::PeerTlsMode::{Accept, Prefer, Require};
use crate::security::tls::test_authority::{Authority, Issued};

fn load(mode: PeerTlsMode, trusted: &Authority, own: &Issued) -> Option<PeerTls> {
    let files = trusted.files(own);
    let authority = files.client_ca.unwrap();
    Some(PeerTls::load(mode, files.certificate, files.key, authority).unwrap())
}

/// The dialler's outcome, and the acceptor's.
fn meet(dialler: Credentials, acceptor: Credentials) -> [Result<(), String>; 2] {
    block_on(async {
        let (listener, address) = listen();
        let port = listener.into_acceptor();
        let dialling = dial(&dialler, &address, NodeId(2), Purpose::Control);
        let accepting = async { accept(&acceptor, port.accept().await.unwrap()).await };
        let (dialled, accepted) = zip(dialling, accepting).await;
        if let (Ok(dialled), Ok(accepted)) = (&dialled, &accepted) {
            let (payload, pool) = (Bytes::from(vec![7; 300_000]), BufferPool::new(0));
            let sending = dialled.send(vec![OutFrame::control(payload.clone())]);
            let (sent, received) = zip(sending, accepted.receive(&pool)).await;
            assert!(sent.is_ok() && received.unwrap() == InFrame::Control(payload));
        }
        [dialled, accepted].map(|link| link.map(drop).map_err(|error| error.to_string()))
    })
}

#[track_caller]
fn assert_refused(outcomes: [Result<(), String>; 2], causes: [&str; 2]) {
    for (outcome, cause) in outcomes.into_iter().zip(causes) {
        let error = outcome.unwrap_err();
        assert!(error.contains(cause), "{cause:?} is not in {error:?}");
    }
}

#[test]
fn each_mode_talks_to_its_neighbours_and_says_why_not_to_the_rest() {
    let authority = Authority::new("ca");
    let own = authority.issue("node");
    let modes = [None, Some(Accept), Some(Prefer), Some(Require)];
    for (from, to) in modes
        .into_iter()
        .flat_map(|from| modes.map(|to| (from, to)))
    {
        let tls = |mode: Option<PeerTlsMode>| load(mode?, &authority, &own);
        let outcomes = meet(node(1).with_tls(tls(from)), node(2).with_tls(tls(to)));
        match (from, to) {
            (None | Some(Accept), Some(Require)) => {
                assert_refused(outcomes, ["it requires TLS", "it sent plain text"]);
            }
            (Some(Prefer | Require), None) => {
                assert_refused(outcomes, ["both ends use TLS", "has no --peer-tls"]);
            }
            _ => assert_eq!(outcomes, [Ok(()), Ok(())], "{from:?} to {to:?}"),
        }
    }
}

#[test]
fn a_node_needs_both_the_authoritys_certificate_and_the_secret() {
    let (authority, stranger) = (Authority::new("ca"), Authority::new("stranger"));
    let showing = |own: Issued| load(Require, &authority, &own);
    let member = |id| node(id).with_tls(showing(authority.issue("node")));
    let outsider = |id| node(id).with_tls(showing(stranger.issue("node")));
    assert_refused(
        meet(outsider(1), member(2)),
        ["does not trust", "unknown CA"],
    );
    assert_refused(
        meet(member(1), outsider(2)),
        ["unknown CA", "does not trust"],
    );

    let nameless = authority.issue_with(|params| params.subject_alt_names.truncate(1));
    assert_refused(
        meet(member(1), node(2).with_tls(showing(nameless))),
        [
            "not valid for the name \"127.0.0.1\"",
            "names in the certificate",
        ],
    );

    let guesser = Credentials::new(NodeId(1), Secret::parse(b"another long secret").ok());
    let guesser = guesser.with_tls(showing(authority.issue("client")));
    assert_refused(meet(guesser, member(2)), ["wrong secret"; 2]);
}
