use super::*;

const SECRET: &str = "correct horse battery";
const PURPOSE: Purpose = Purpose::Replication {
    from_shard: 3,
    to_shard: 5,
    incarnation: 7,
};

type Outcome = Result<Option<Agreement>, Refusal>;

fn node(id: i32, secret: Option<&str>, cluster: Option<&str>) -> Credentials {
    let secret = secret.map(|secret| Secret::parse(secret.as_bytes()).unwrap());
    let credentials = Credentials::new(NodeId(id), secret);
    cluster.inspect(|id| credentials.set_cluster_id(id));
    credentials
}

fn member(id: i32) -> Credentials {
    node(id, Some(SECRET), Some("red"))
}

/// One end, with all that it has said.
struct End<'a> {
    handshake: Handshake<'a>,
    said: Vec<u8>,
    outcome: Outcome,
}

impl<'a> End<'a> {
    fn new(credentials: &'a Credentials, role: Role, versions: Versions, nonce: u8) -> Self {
        let mut handshake = Handshake::new(credentials, role, versions, [nonce; _], &[]);
        Self {
            said: handshake.take_output(),
            handshake,
            outcome: Ok(None),
        }
    }

    /// It expects node 2.
    fn dialler(credentials: &'a Credentials, nonce: u8) -> Self {
        Self::new(credentials, dialling_node_2(), Versions::SUPPORTED, nonce)
    }

    fn acceptor(credentials: &'a Credentials, nonce: u8) -> Self {
        Self::new(credentials, Role::Acceptor, Versions::SUPPORTED, nonce)
    }

    /// A byte at a time, until the handshake is over.
    fn hear(&mut self, bytes: &[u8]) {
        for byte in bytes {
            if self.outcome == Ok(None) {
                self.outcome = self.handshake.handle_input(&[*byte]);
                self.said.extend(self.handshake.take_output());
            }
        }
    }
}

fn dialling_node_2() -> Role {
    Role::Dialler {
        expected: NodeId(2),
        purpose: PURPOSE,
    }
}

/// Carries bytes both ways, flipping a bit of the one at `damaged` in the whole exchange.
fn converse(dialler: &mut End, acceptor: &mut End, damaged: Option<usize>) {
    let mut positions = 0..;
    let mut carry = |from: &End, start: usize, to: &mut End| {
        for byte in from.said.iter().skip(start) {
            to.hear(&[byte ^ u8::from(positions.next() == damaged)]);
        }
    };
    for start in [0, GREETING_BYTES] {
        carry(dialler, start, acceptor);
        carry(acceptor, start, dialler);
    }
}

fn outcomes(dialler: &Credentials, acceptor: &Credentials) -> [Outcome; 2] {
    let (mut dialler, mut acceptor) = (End::dialler(dialler, 1), End::acceptor(acceptor, 2));
    converse(&mut dialler, &mut acceptor, None);
    [dialler.outcome, acceptor.outcome]
}

fn agreed(version: u16) -> [Outcome; 2] {
    [2, 1].map(|peer| {
        Ok(Some(Agreement {
            peer: NodeId(peer),
            purpose: PURPOSE,
            version,
        }))
    })
}

#[test]
fn nodes_agree_with_the_same_secret_or_with_none() {
    assert_eq!(outcomes(&member(1), &member(2)), agreed(1));
    let open = |id| node(id, None, Some("red"));
    assert_eq!(outcomes(&open(1), &open(2)), agreed(1));
}

#[test]
fn a_node_without_a_cluster_may_talk_to_any() {
    let new = |id| node(id, Some(SECRET), None);
    assert_eq!(outcomes(&new(1), &member(2)), agreed(1));
    assert_eq!(outcomes(&member(1), &new(2)), agreed(1));
}

#[test]
fn the_newest_common_version_is_chosen_and_none_is_refused_at_both_ends() {
    let (one, two) = (member(1), member(2));
    let range = |oldest, newest| Versions { oldest, newest };
    let outcomes = |dialler, acceptor| {
        let mut dialler = End::new(&one, dialling_node_2(), dialler, 1);
        let mut acceptor = End::new(&two, Role::Acceptor, acceptor, 2);
        converse(&mut dialler, &mut acceptor, None);
        [dialler.outcome, acceptor.outcome]
    };
    assert_eq!(outcomes(range(1, 3), range(2, 5)), agreed(3));
    assert_eq!(outcomes(range(4, 9), range(1, 4)), agreed(4));
    let (old, new) = (range(1, 2), range(3, 4));
    let refusal = |ours, theirs| Err(Refusal::NoCommonVersion { ours, theirs });
    assert_eq!(outcomes(old, new), [refusal(old, new), refusal(new, old)]);
}

#[test]
fn a_wrong_secret_is_refused_at_both_ends_and_learns_nothing() {
    let (stranger, two) = (node(1, Some("another long secret"), None), member(2));
    let (mut dialler, mut acceptor) = (End::dialler(&stranger, 1), End::acceptor(&two, 2));
    converse(&mut dialler, &mut acceptor, None);
    assert_eq!(dialler.outcome, Err(Refusal::WrongSecret));
    assert_eq!(acceptor.outcome, Err(Refusal::WrongSecret));
    assert_eq!(acceptor.said[GREETING_BYTES..], [0; INTRODUCTION_BYTES]);
}

#[test]
fn a_secret_on_one_side_only_is_refused_at_both_ends() {
    assert_eq!(
        outcomes(&member(1), &node(2, None, None)),
        [Err(Refusal::TheyLackSecret), Err(Refusal::WeLackSecret)]
    );
    assert_eq!(
        outcomes(&node(1, None, None), &member(2)),
        [Err(Refusal::WeLackSecret), Err(Refusal::TheyLackSecret)]
    );
}

#[test]
fn the_wrong_node_or_cluster_is_refused_at_both_ends() {
    let wrong_node = Err(Refusal::WrongNode {
        dialler: NodeId(1),
        expected: NodeId(2),
        reached: NodeId(3),
    });
    assert_eq!(
        outcomes(&member(1), &member(3)),
        [wrong_node.clone(), wrong_node]
    );
    let twin = Err(Refusal::SameNode(NodeId(2)));
    assert_eq!(outcomes(&member(2), &member(2)), [twin.clone(), twin]);

    let wrong_cluster = |ours: &str, theirs: &str| {
        let (ours, theirs) = (ours.to_owned(), theirs.to_owned());
        Err(Refusal::WrongCluster { ours, theirs })
    };
    assert_eq!(
        outcomes(&member(1), &node(2, Some(SECRET), Some("blue\n"))),
        [
            wrong_cluster("red", "blue\\n"),
            wrong_cluster("blue\\n", "red")
        ]
    );
}

#[test]
fn garbage_is_refused_at_its_first_wrong_byte_and_gets_no_answer() {
    let two = member(2);
    let mut acceptor = End::acceptor(&two, 2);
    acceptor.hear(b"G");
    assert_eq!(
        (acceptor.outcome, acceptor.said),
        (Err(Refusal::Garbage), vec![])
    );
}

#[test]
fn a_change_to_any_byte_on_the_way_prevents_agreement() {
    let (one, two) = (member(1), member(2));
    for damaged in 0..2 * (GREETING_BYTES + INTRODUCTION_BYTES) {
        let (mut dialler, mut acceptor) = (End::dialler(&one, 1), End::acceptor(&two, 2));
        converse(&mut dialler, &mut acceptor, Some(damaged));
        assert!(
            dialler.outcome.is_err() || acceptor.outcome.is_err(),
            "byte {damaged}"
        );
        assert!(!matches!(dialler.outcome, Ok(Some(_))), "byte {damaged}");
    }
}

#[test]
fn a_recorded_handshake_cannot_be_replayed_to_either_end() {
    let (one, two) = (member(1), member(2));
    let (mut dialler, mut acceptor) = (End::dialler(&one, 1), End::acceptor(&two, 2));
    converse(&mut dialler, &mut acceptor, None);
    for (mut end, recording) in [
        (End::acceptor(&two, 3), dialler.said),
        (End::dialler(&one, 4), acceptor.said),
    ] {
        end.hear(&recording);
        assert_eq!(end.outcome, Err(Refusal::WrongSecret));
    }
}

#[test]
fn proofs_passed_from_one_tls_connection_to_another_are_refused() {
    let (one, two) = (member(1), member(2));
    let end = |credentials, role, binding: u8| {
        let versions = Versions::SUPPORTED;
        let mut handshake = Handshake::new(credentials, role, versions, [0; _], &[binding; 32]);
        End {
            said: handshake.take_output(),
            handshake,
            outcome: Ok(None),
        }
    };
    let outcomes = |at_dialler, at_acceptor| {
        let mut dialler = end(&one, dialling_node_2(), at_dialler);
        let mut acceptor = end(&two, Role::Acceptor, at_acceptor);
        converse(&mut dialler, &mut acceptor, None);
        [dialler.outcome, acceptor.outcome]
    };
    assert_eq!(outcomes(7, 7), agreed(1));
    assert_eq!(
        outcomes(7, 8),
        [Err(Refusal::WrongSecret), Err(Refusal::WrongSecret)]
    );
}

#[test]
fn a_diallers_own_words_prove_nothing_when_reflected() {
    let one = member(1);
    let mut echoed = End::dialler(&one, 1);
    echoed.hear(&echoed.said.clone());
    assert_eq!(echoed.outcome, Err(Refusal::Garbage));

    let mut dialler = End::dialler(&one, 1);
    let greeting = [&ACCEPTOR_MAGIC, &dialler.said[ACCEPTOR_MAGIC.len()..]].concat();
    dialler.hear(&greeting);
    let introduction = dialler.said.split_off(GREETING_BYTES);
    dialler.hear(&introduction);
    assert_eq!(dialler.outcome, Err(Refusal::WrongSecret));
}

#[test]
fn the_diallers_messages_are_laid_out_as_documented() {
    let (one, two) = (member(1), member(2));
    let (mut dialler, mut acceptor) = (End::dialler(&one, 1), End::acceptor(&two, 2));
    converse(&mut dialler, &mut acceptor, None);

    let greetings = [(b"RNGWAKE?", 1), (b"RNGWAKE!", 2)]
        .map(|(magic, nonce)| [&magic[..], &[1, 0, 1, 0, 1], &[nonce; 32]].concat());
    let fields = [
        1, 0, 0, 0, 2, 0, 0, 0, 2, 3, 0, 5, 0, 7, 0, 0, 0, 0, 0, 0, 0,
    ];
    let introduction = [&fields[..], b"red", &[0; 61]].concat();
    let proof = Hmac::<Sha256>::new_from_slice(SECRET.as_bytes())
        .unwrap()
        .chain_update([&greetings.concat(), &introduction, &b"RNGWAKE?"[..]].concat())
        .finalize()
        .into_bytes();
    assert_eq!(
        dialler.said,
        [&greetings[0], &introduction, &proof[..]].concat()
    );
}
