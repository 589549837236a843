//! The outcome of one check.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Status {
    Ok,
    /// It does not apply, or cannot be told.
    Skip,
    /// A node runs, but more slowly or less safely than it could.
    Warn,
    /// A node would not start, or would take no writes.
    Fail,
}

impl Status {
    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Skip => "skip",
            Self::Warn => "WARN",
            Self::Fail => "FAIL",
        }
    }
}

#[derive(Debug, Serialize)]
pub(super) struct Finding {
    pub(super) check: String,
    pub(super) status: Status,
    pub(super) found: String,
    pub(super) why: Option<String>,
    pub(super) fix: Option<String>,
}

impl Finding {
    /// One that passes.
    pub(super) fn new(check: &str, found: impl Into<String>) -> Self {
        Self {
            check: check.to_owned(),
            status: Status::Ok,
            found: found.into(),
            why: None,
            fix: None,
        }
    }

    pub(super) fn skipped(check: &str, reason: impl Into<String>) -> Self {
        Self {
            status: Status::Skip,
            ..Self::new(check, reason)
        }
    }

    pub(super) fn warn(self, why: &str, fix: &str) -> Self {
        Self {
            status: Status::Warn,
            why: Some(why.to_owned()),
            fix: Some(fix.to_owned()),
            ..self
        }
    }

    pub(super) fn fail(self, why: &str, fix: &str) -> Self {
        Self {
            status: Status::Fail,
            ..self.warn(why, fix)
        }
    }

    /// From an error of `ringwake start`, which has its remedy on a second line.
    pub(super) fn refusal(check: &str, error: impl ToString) -> Self {
        let error = error.to_string();
        let (cause, remedy) = error.split_once('\n').unwrap_or((&error, ""));
        Self::new(check, cause).fail("A node cannot start like this.", remedy.trim())
    }
}
