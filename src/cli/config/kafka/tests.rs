use crate::cli::config::tests::{merge, spelled};

const KEY_STORE: &str = "ssl.keystore.type=PEM\nssl.keystore.location=node";
const TRUST_STORE: &str = "ssl.truststore.location=ca.pem";
const LOGINS: &str = "listeners=SASL_PLAINTEXT://h:1\nsasl.enabled.mechanisms=plain";
const CONTROLLER: &str = "node.id=2\nlisteners=PLAINTEXT://:1,CONTROLLER://:2\n\
                          controller.listener.names=CONTROLLER";

fn translate(flags: &str, text: &str) -> Result<String, String> {
    merge(flags, &[], "k.properties", text).map(|it| spelled(&it))
}

#[test]
fn a_lone_broker_opens_no_controller_port_and_hears_what_does_not_apply() {
    let text = format!(
        "num.io.threads=8\nnum.partitions=1\nbroker.heartbeat.interval.ms=2000\n{CONTROLLER}\n\
         controller.quorum.voters=2@localhost:2\nprocess.roles=broker,controller\n\
         advertised.listeners=PLAINTEXT://front:9,CONTROLLER://:2\nlog.dirs=a, b\n\
         NUM.PARTITIONS = 3\ndelete.topic.enable=true\nbroker.rack="
    );
    let configuration = merge("", &[], "k.properties", &text).unwrap();
    assert_eq!(
        spelled(&configuration),
        "--advertise=front:9 --data-dir=a --data-dir=b --listen=0.0.0.0:1 --node-id=2 \
         --set=broker.heartbeat.interval.ms=2000 --set=num.partitions=3"
    );
    let notes: Vec<_> = configuration
        .notes
        .iter()
        .map(|it| it.to_string())
        .collect();
    let expected = [
        "line 1: num.io.threads does not apply",
        "line 2: num.partitions does not apply: a later line",
        "line 5: the controller's listener is not opened",
        "line 13: broker.rack does not apply",
    ];
    assert_eq!(notes.len(), expected.len(), "{notes:#?}");
    assert!(
        notes
            .iter()
            .zip(expected)
            .all(|(note, text)| note.contains(text)),
        "{notes:#?}"
    );
}

#[test]
fn a_secured_cluster_keeps_its_security() {
    let text = format!(
        "node.id=1\nlisteners=INSIDE://:1,OUTSIDE://:2,QUORUM://h1:3\n\
         listener.security.protocol.map=INSIDE:SSL,OUTSIDE:SASL_SSL,QUORUM:SSL\n\
         advertised.listeners=OUTSIDE://front:443\ncontroller.listener.names=QUORUM\n\
         controller.quorum.voters=1@h1:3,2@h2:3\n{KEY_STORE}\n{TRUST_STORE}\n\
         ssl.client.auth=required\nlistener.name.outside.sasl.enabled.mechanisms=PLAIN\n\
         authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer\n\
         super.users=User:CN=a,O=b; User:c"
    );
    assert_eq!(
        translate("", &text).unwrap(),
        "--listen=0.0.0.0:1 \
         --listener=outside=SASL_SSL://0.0.0.0:2,advertise=front:443,client-cert=none \
         --node-id=1 --peer-listen=h1:3 --set=sasl.enabled.mechanisms=PLAIN --superuser=CN=a,O=b \
         --superuser=c --tls-cert=node --tls-client-ca=ca.pem --tls-key=node \
         --tls-peer-ca=ca.pem --voters=1@h1:3 --voters=2@h2:3"
    );
}

#[test]
fn a_plain_first_listener_stays_plain_beside_one_with_tls() {
    let text = format!("listeners=PLAINTEXT://h:1,SSL://h:2\n{KEY_STORE}");
    assert_eq!(
        translate("", &text).unwrap(),
        "--listener=default=PLAINTEXT://h:1 --listener=ssl=SSL://h:2 --tls-cert=node --tls-key=node"
    );
}

#[test]
fn a_line_that_guards_something_takes_effect_or_stops_the_start() {
    let tls = format!("listeners=SSL://h:1\n{KEY_STORE}");
    let logins = LOGINS.to_owned();
    let none = String::new();
    let controller = CONTROLLER.to_owned();
    for (first, rest) in [
        ("listeners=SSL://h:1", &none),
        ("listeners=SASL_PLAINTEXT://h:1", &none),
        ("listeners=OUTSIDE://h:1", &none),
        ("listners=SASL_SSL://h:1", &none),
        ("sasl=true", &none),
        (
            "authorizer.class.name=kafka.security.authorizer.AclAuthorizer",
            &none,
        ),
        ("create.topic.policy.class.name=a.B", &none),
        ("delete.topic.enable=false", &none),
        ("max.connections.per.ip.overrides=h:0", &none),
        ("max.connection.creation.rate=50", &none),
        ("log.retention.hour=-1", &none),
        ("log.dirs=${env:DATA}", &none),
        ("zookeeper.connect=zk1:2181", &none),
        (
            "ssl.keystore.location=k.jks",
            &"listeners=SSL://h:1".to_owned(),
        ),
        ("ssl.client.auth=requested", &tls),
        ("ssl.cipher.suites=TLS_AES_256_GCM_SHA384", &tls),
        ("ssl.enabled.protocols=TLSv1.3", &tls),
        ("ssl.principal.mapping.rules=RULE:^CN=(.*)$/$1/", &tls),
        ("listener.name.ssl.ssl.engine.factory.class=a.B", &tls),
        ("principal.builder.class=a.B", &tls),
        ("authorizer.class.name=a.B", &logins),
        ("super.users=Group:a", &logins),
        (
            "listener.name.sasl_plaintext.sasl.enabled.mechanisms=GSSAPI",
            &logins,
        ),
        (
            "listener.name.sasl_plaintext.plain.sasl.server.callback.handler.class=a.B",
            &logins,
        ),
        (
            "listener.name.sasl_plaintext.plain.connections.max.reauth.ms=5",
            &logins,
        ),
        ("controller.quorum.voters=8@c1:2,9@c2:2", &controller),
        ("controller.quorum.bootstrap.servers=h1:2", &controller),
        ("process.roles=controller", &controller),
    ] {
        let error = translate("", &format!("{first}\n{rest}")).expect_err(first);
        assert!(error.starts_with("k.properties, line 1: "), "{error}");
    }
}

#[test]
fn kafkas_defaults_stop_no_start_by_their_names() {
    let text = "connection.failed.authentication.delay.ms=100\n\
                group.consumer.migration.policy=disabled\nmax.connection.creation.rate=2147483647";
    assert_eq!(translate("", text).as_deref(), Ok(""));
}

#[test]
fn a_secured_file_without_its_listeners_opens_no_plain_port() {
    for text in [
        "advertised.listeners=SASL_SSL://front:443",
        "security.inter.broker.protocol=SASL_SSL",
        "inter.broker.listener.name=IN\nlistener.security.protocol.map=IN:SASL_SSL",
    ] {
        for flags in ["", "--listen h:1", "--sasl", "--tls-cert c --tls-key k"] {
            let error = translate(flags, text).expect_err(text);
            assert!(error.contains("names a secured listener"), "{error}");
        }
        translate("--sasl --tls-cert c --tls-key k", text).unwrap();
        translate("--listener default=PLAINTEXT://h:1", text).unwrap();
    }
    translate("--listen h:1", "security.inter.broker.protocol=PLAINTEXT").unwrap();
}

#[test]
fn what_guards_the_traffic_between_nodes_is_not_dropped() {
    let map = "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER";
    for (protocol, needed) in [
        ("SSL", "--tls-peer-ca"),
        ("SASL_PLAINTEXT", "--cluster-secret"),
    ] {
        let text = format!("{CONTROLLER}\n{map}:{protocol}\n{KEY_STORE}");
        assert!(translate("--join h:2", &text).unwrap_err().contains(needed));
    }
}

#[test]
fn flags_take_the_place_of_lines_that_cannot_be_honoured() {
    let text = "listeners=SSL://h:1\nssl.keystore.location=k.jks\nzookeeper.connect=zk1:2181";
    assert_eq!(
        translate("--tls-cert c --tls-key k --join h:2", text).unwrap(),
        "--join=h:2 --listen=h:1 --tls-cert=c --tls-key=k"
    );
}

#[test]
fn no_password_is_shown() {
    let text = format!(
        "{LOGINS}\nssl.keystore.password=hunter2\nhunter2\n\
         listener.name.sasl_plaintext.plain.sasl.jaas.config=a.B required user_c=\"hunter2\";"
    );
    let configuration = merge("", &[], "k.properties", &text).unwrap();
    assert!(!configuration.to_string().contains("hunter2"));
}
