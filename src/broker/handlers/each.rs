//! Requests that name many groups or transactional ids, each with a coordinator of its own.

use futures_util::{StreamExt, stream};

use super::admin::distinct;
use crate::protocol::Str;
use crate::runtime;

const CONCURRENT_QUESTIONS: usize = 256;

/// Asks about each key once, however often it is named. The answers keep the order.
pub async fn ask_each<Question, Answer>(
    questions: impl Iterator<Item = Question>,
    key: fn(&Question) -> Option<&Str>,
    ask: impl AsyncFn(Question) -> Answer,
) -> impl Iterator<Item = Answer> {
    let questions = distinct(questions.collect(), |question| key(question).cloned());
    let answers = stream::iter(questions).map(async |(question, _)| {
        runtime::yield_if_needed().await;
        ask(question).await
    });
    let answers: Vec<_> = answers.buffered(CONCURRENT_QUESTIONS).collect().await;
    answers.into_iter()
}
