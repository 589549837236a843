//! Makes one change to each of several topics or groups. A refusal does not stop the rest.

use serde_json::json;

use super::command::CommandError;
use super::output::{counted, printable, remark, say, say_json};

/// `change` says what it did, in words that follow the name, such as `created`.
pub(super) async fn change_each(
    noun: &str,
    names: &[String],
    as_json: bool,
    change: impl AsyncFn(&str) -> Result<String, CommandError>,
) -> Result<(), CommandError> {
    let (mut results, mut failures) = (Vec::new(), Vec::new());
    for name in names {
        match change(name).await {
            Ok(done) if as_json => {
                results.push(json!({ "name": name, "result": done, "error": null }));
            }
            Ok(done) => say(format_args!("{noun} {}: {done}", printable(name)))?,
            Err(error) => {
                let text = error.to_string();
                results.push(json!({ "name": name, "result": null, "error": text.lines().next() }));
                failures.push(error);
            }
        }
    }
    if as_json {
        say_json(&json!({ format!("{noun}s"): results }))?;
    }
    if names.len() == 1 || failures.is_empty() {
        return failures.pop().map_or(Ok(()), Err);
    }
    for failure in &failures {
        remark(format_args!("error: {failure}"));
    }
    let (failed, asked) = (failures.len(), counted(names.len(), noun));
    Err(CommandError::Failed(format!("{failed} of {asked} failed")))
}
