//! The flags for TLS, logins and further listeners, from the command line to the ports.

mod mistakes;
mod probe;

use std::fs;

use rustix::process::Signal;

use self::probe::Probe;
use super::site::{Process, Site};
use crate::certificates::Authority;
use crate::harness::http::Caller;
use crate::harness::{Broker, Port, SUPERUSER, SUPERUSER_PASSWORD, eventually};

#[test]
fn the_first_user_is_created_once_and_its_password_is_shown_nowhere() {
    let site = Site::new();
    let flags = [
        "--sasl",
        "--superuser=User:root",
        "--superuser-password-file=password",
    ];
    for in_file in ["first s3cret", "second s3cret"] {
        fs::write(site.path("password"), format!("{in_file}\n")).unwrap();
        let mut node = Process::serve(site.start(&flags).arg("--log-level=trace"));
        let probe = || Probe::plain(node.shown("listening on"));
        assert!(probe().nodes().is_none());
        assert!(probe().logged_in("root", "second s3cret").is_none());
        assert!(
            probe()
                .logged_in("root", "first s3cret")
                .unwrap()
                .nodes()
                .is_some()
        );
        assert_eq!(node.shown("protocol"), "SASL_PLAINTEXT");
        assert!(node.stop(Signal::TERM).success());
        assert!(!(node.log() + &node.banner).contains("s3cret"));
    }
}

#[test]
fn each_listener_has_its_own_security_and_gives_out_its_own_address() {
    let authority = Authority::create();
    let [open, outside] = [Port::claim(), Port::claim()].map(|port| (port.address(), port));
    let further = [
        format!("--listener=open=PLAINTEXT://{}", open.0),
        format!(
            "--listener=outside=SASL_SSL://{},advertise=front.invalid:1,client-cert=none",
            outside.0
        ),
    ];
    let broker = Broker::stopped(&[&further[0], &further[1]]).with_sasl();
    let broker = broker.with_mutual_tls(&authority).started();
    let nodes_after_login = |probe: Probe| probe.logged_in(SUPERUSER, SUPERUSER_PASSWORD)?.nodes();

    let (default, alice) = (broker.address(), authority.client("alice"));
    assert_eq!(Probe::plain(&default).nodes(), None);
    assert_eq!(Probe::tls(&default, &authority, Some(&alice)).nodes(), None);
    let probe = Probe::tls(&default, &authority, Some(&alice));
    assert_eq!(nodes_after_login(probe), Some(vec![default]));

    assert_eq!(Probe::plain(&open.0).nodes(), Some(vec![open.0.clone()]));

    assert_eq!(Probe::tls(&outside.0, &authority, None).nodes(), None);
    let probe = Probe::tls(&outside.0, &authority, None);
    assert_eq!(
        nodes_after_login(probe),
        Some(vec!["front.invalid:1".to_owned()])
    );

    let banner = broker.stdout();
    assert!(
        banner.contains("SASL_SSL with a client certificate"),
        "{banner}"
    );
    assert!(
        banner.contains("as front.invalid:1, SASL_SSL\n"),
        "{banner}"
    );
}

#[test]
fn a_renewed_certificate_is_loaded_and_a_broken_renewal_leaves_the_old_one_serving() {
    let (old, new) = (Authority::create(), Authority::create());
    let files = old.server();
    let broker = Broker::stopped(&["--http-tls"]).with_tls(&files).started();
    let probe = |trusted| Probe::tls(&broker.address(), trusted, None);
    let health = |trusted| Caller::of(&broker).with_tls(trusted, None).probe_health();
    let mut connected = probe(&old);
    assert!(connected.nodes().is_some());
    assert_eq!(health(&old), 200);
    assert!(broker.stdout().contains("https://"));

    let renewed = new.server();
    fs::copy(&renewed.certificate, &files.certificate).unwrap();
    broker.signal(Signal::HUP);
    broker.wait_until_logged("does not match");
    assert!(probe(&old).nodes().is_some());

    // With no signal this time.
    files.replace_with(&renewed);
    broker.wait_until_logged("reloaded");
    assert!(probe(&new).nodes().is_some() && probe(&old).nodes().is_none());
    assert_eq!(health(&new), 200);
    assert!(connected.nodes().is_some());
}

#[test]
fn the_log_tells_of_a_certificate_about_to_expire_and_of_a_failed_https_handshake() {
    let (authority, other) = (Authority::create(), Authority::create());
    let files = authority.expiring_server();
    let broker = Broker::stopped(&["--http-tls"]).with_tls(&files).started();
    broker.wait_until_logged("expires at");

    assert_eq!(
        Probe::tls(&broker.http_address(), &other, None).nodes(),
        None
    );
    broker.wait_until_logged("refused the HTTPS connection from 127.0.0.1:");
    broker.wait_until_logged("does not trust the CA");
    assert_eq!(broker.log().matches("expires at").count(), 1);
}

#[test]
fn a_development_cluster_passes_everything_on_to_its_nodes() {
    let (site, authority) = (Site::new(), Authority::create());
    let server = authority.server();
    let [plain, secure, http] = [(); 3].map(|()| Port::claim_run(2));
    let addresses = |ports: &[Port]| ports.iter().map(Port::address).collect::<Vec<_>>();
    fs::write(site.path("password"), "s3cret").unwrap();
    let mut command = site.bare(&["--dev-cluster=2", "--shards=1", "--memory=64MiB"]);
    command.arg(format!(
        "--listener=default=PLAINTEXT://{}",
        plain[0].address()
    ));
    command.arg(format!(
        "--listener=secure=SASL_SSL://{}",
        secure[0].address()
    ));
    command.args(["--http-listen", &http[0].address(), "--http-tls"]);
    command.args(["--tls-cert", &server.certificate, "--tls-key", &server.key]);
    command.args(["--tls-peer-ca", &authority.file, "--peer-tls=require"]);
    command.args(["--superuser=root", "--superuser-password-file=password"]);
    command.arg("--set=log.journal.bytes=4194304");
    let mut cluster = Process::serve(&mut command);
    assert_eq!(cluster.log().matches("created the user").count(), 1);

    for node in 0..2 {
        let probe = Probe::tls(&secure[node].address(), &authority, None);
        let mut root = probe.logged_in("root", "s3cret").unwrap();
        let mut anonymous = Probe::plain(&plain[node].address());
        eventually("each listener to name both nodes", || {
            (root.nodes()? == addresses(&secure) && anonymous.nodes()? == addresses(&plain))
                .then_some(())
        });
        let caller = Caller::at(&http[node].address()).with_tls(&authority, None);
        assert!([200, 503].contains(&caller.probe_health()));
    }

    cluster.signal(Signal::HUP);
    eventually("both nodes to read their files", || {
        (cluster.log().matches("have not changed").count() == 2).then_some(())
    });
    assert!(cluster.stop(Signal::INT).success(), "{}", cluster.log());
}
