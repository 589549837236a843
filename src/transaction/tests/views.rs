//! DescribeTransactions and ListTransactions.

use super::*;
use crate::protocol::messages::list_transactions::{
    ListTransactionsRequest as Filters, ListTransactionsResponse,
};

fn list(host: &mut Host, change: impl FnOnce(&mut Filters)) -> ListTransactionsResponse {
    let mut filters = Filters::default();
    change(&mut filters);
    match host.ask(Request::List(filters)) {
        Response::List(reply) => reply,
        other => panic!("{other:?}"),
    }
}

fn ids(reply: &ListTransactionsResponse) -> Vec<&str> {
    let states = reply.transaction_states.iter();
    states.map(|it| it.transactional_id.as_str()).collect()
}

#[test]
fn a_description_follows_the_transaction_and_outlasts_its_coordinator() {
    let (mut host, who) = Host::in_transaction();
    let open = host.describe();
    assert_eq!((open.producer_id, open.producer_epoch), who);
    assert_eq!(open.transaction_start_time_ms, host.now.unix_ms);
    assert_eq!(
        (open.transaction_timeout_ms, &*open.topics[0].topic),
        (60_000, TOPIC)
    );
    host.end(who, ABORT, 4).unwrap();
    assert_eq!(host.state(), "PrepareAbort");
    host.mark();
    let ended = host.describe();
    assert_eq!(
        (&*ended.transaction_state, ended.topics.len()),
        ("CompleteAbort", 0)
    );
    host.fail_over();
    assert_eq!(host.describe(), ended);
}

#[test]
fn a_list_honours_each_filter() {
    let (mut host, who) = Host::in_transaction();
    let request = host.init_of("audit", None, 4);
    assert_eq!(host.code(request), OK);
    host.pass(5 * SECOND);
    assert_eq!(ids(&list(&mut host, |_| {})), ["audit", ID]);
    assert_eq!(
        ids(&list(&mut host, |it| it.producer_id_filters = vec![who.0])),
        [ID]
    );
    assert!(ids(&list(&mut host, |it| it.duration_filter = 4999)).contains(&ID));
    assert!(!ids(&list(&mut host, |it| it.duration_filter = 5000)).contains(&ID));

    let states = ["Empty", "Dead", "Odd", "Odd"].map(Into::into);
    let reply = list(&mut host, |it| it.state_filters = states.into());
    assert_eq!(ids(&reply), ["audit"]);
    assert_eq!(reply.unknown_state_filters, ["Odd"]);

    let mut matching = |text: &'static str| {
        list(&mut host, |it| {
            it.transactional_id_pattern = Some(text.into())
        })
    };
    assert_eq!(ids(&matching("pay.*")), [ID]);
    assert_eq!(ids(&matching("pay")).len(), 0);
    assert_eq!(ids(&matching("")).len(), 2);
    assert_eq!(
        matching("(").error_code,
        ErrorCode::INVALID_REGULAR_EXPRESSION
    );
}
