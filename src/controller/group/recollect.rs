//! The metadata that a stopped node knew, for tools that only look.

use std::sync::Arc;

use raft::{GetEntriesContext, Storage};

use super::GroupError;
use super::log::Log;
use super::stored::{LogRecord, Payload, payload_of};
use crate::metadata::Image;

/// The image after every entry of a log, though the last few may never have been committed.
pub fn last_image(records: Vec<LogRecord>) -> Result<Arc<Image>, GroupError> {
    let log = Log::replay(records)?;
    let mut image = log.base().clone();
    let entries = log.last_index().and_then(|last| {
        let context = GetEntriesContext::empty(false);
        log.entries(image.version() + 1, last + 1, None, context)
    });
    for entry in entries.expect("the log has what follows its snapshot") {
        if let Payload::V1(records) | Payload::WithReceiptV1((records, _)) =
            Payload::decode(entry.index, payload_of(&entry))?
        {
            image = Arc::new(image.advanced(entry.index, records)?);
        }
    }
    Ok(image)
}
