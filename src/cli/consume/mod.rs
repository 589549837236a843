//! `ringwake consume`: records to standard output.
//!
//! A group commits a record only after it has been written out, so a failure repeats records and
//! never skips one.

mod ends;
mod flags;
mod format;
mod printer;
mod source;

use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::sleep;

pub(super) use self::flags::Flags;
use self::printer::{Printer, output_closed};
use self::source::Source;
use super::command::{CommandError, stop_signal};
use super::output::counted;

const MAX_RECORDS_AT_ONCE: usize = 4096;
/// How long Ctrl-C waits for the reader to take the records that are on their way.
const TIME_TO_FINISH_PRINTING: Duration = Duration::from_secs(1);

pub(super) async fn run(flags: Flags) -> Result<(), CommandError> {
    flags.check()?;
    let mut source = Source::open(&flags.connection.client().await?, &flags).await?;
    let printed = print_all(&mut source, &flags).await;
    let closed = source.close().await;
    printed.and(closed.map_err(Into::into))
}

async fn print_all(source: &mut Source, flags: &Flags) -> Result<(), CommandError> {
    let printer = Printer::new(flags.format());
    let (stop, mut closed) = (stop_signal().shared(), pin!(output_closed()));
    let (wanted, mut printed) = (flags.num.unwrap_or(usize::MAX), 0);
    while printed < wanted {
        let records = tokio::select! {
            biased;
            () = stop.clone() => break,
            () = &mut closed => return Ok(()),
            records = source.next((wanted - printed).min(MAX_RECORDS_AT_ONCE)) => records?,
        };
        let Some(records) = records else {
            return Ok(());
        };
        let count = records.len();
        tokio::select! {
            is_open = printer.print(records) => if !is_open? {
                return Ok(());
            },
            () = stop.clone().then(|()| sleep(TIME_TO_FINISH_PRINTING)) => break,
        }
        source.mark_done();
        printed += count;
    }
    // With no end of its own, a signal is the way to end it.
    if printed < wanted && (flags.num.is_some() || flags.until().is_some()) {
        let done = format!("printed {}", counted(printed, "record"));
        return Err(CommandError::Interrupted(done));
    }
    Ok(())
}
