//! `ringwake log dump`: a line for each batch, and for each record if asked, as text or JSON.

use std::fmt::{self, Write as _};
use std::io::{self, BufWriter, Write};

use clap::Args;
use serde_json::{Value, json};

use super::LogError;
use super::report::{damage_json, describe};
use super::selection::{DISK, Purpose, Selection, title};
use crate::cli::output::{OutputError, json_line, remark};
use crate::cli::record_json::{BytesJson, HeaderJson, RecordJson};
use crate::protocol::batch::{Batch, Marker, Record, TimestampType};
use crate::protocol::{Offset, ProducerId};
use crate::storage::offline::{Damage, Source, Step, StoredLog, walk};
use crate::storage::{Printable, StorageError};

const EXAMPLES: &str = "\
Examples:
  ringwake log dump ./data --topic orders --partition 3
  ringwake log dump ./data --topic orders --partition 3 --records --from 1000 --to 1009
  ringwake log dump ./data/topics/orders.*/3/00000000000000000000.log --records --json

It goes on past damage, and then exits with 1.";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(in crate::cli) struct Flags {
    #[command(flatten)]
    selection: Selection,

    /// Show each record's key, value and headers
    #[arg(long, short)]
    records: bool,

    /// Start at this offset [default: the first that is not deleted]
    #[arg(long, value_name = "OFFSET", value_parser = clap::value_parser!(i64).range(0..))]
    from: Option<i64>,

    /// End with this offset
    #[arg(long, value_name = "OFFSET", value_parser = clap::value_parser!(i64).range(0..))]
    to: Option<i64>,

    /// Print a JSON object on each line
    #[arg(long)]
    json: bool,
}

enum Stop {
    PastTheEnd,
    Failed(LogError),
}

impl From<StorageError> for Stop {
    fn from(error: StorageError) -> Self {
        Self::Failed(error.into())
    }
}

pub(super) async fn run(flags: Flags) -> Result<(), LogError> {
    let mut output = BufWriter::new(io::stdout().lock());
    let dumped = dump(&flags, &mut output).await;
    match output.flush().map_err(cannot_write).and(dumped) {
        Err(LogError::Output(error)) if error.0.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

fn cannot_write(error: io::Error) -> LogError {
    OutputError(error).into()
}

async fn dump(flags: &Flags, output: &mut impl Write) -> Result<(), LogError> {
    let (sites, _) = flags.selection.open(Purpose::Look).await?;
    let mut is_sound = true;
    for site in &sites {
        if site.is_in_use {
            let path = Printable(&site.path);
            remark(format_args!(
                "warning: a broker is using {path}, so what it changes meanwhile may look damaged"
            ));
        }
        for fault in site.inventory.iter().flat_map(|it| &it.faults) {
            remark(format_args!("warning: {fault}"));
            is_sound = false;
        }
        for log in site.logs() {
            let from = flags.from.map_or(log.start(), Offset);
            let mut dump = Dump {
                flags,
                log,
                output,
                from,
                to: Offset(flags.to.unwrap_or(i64::MAX)),
                source: Source::Journal,
                is_announced: false,
                is_sound: &mut is_sound,
            };
            if let Err(Stop::Failed(error)) = walk(&DISK, log, from, async |it| dump.take(it)).await
            {
                return Err(error);
            }
        }
    }
    is_sound.then_some(()).ok_or(LogError::Damaged)
}

struct Dump<'a, W> {
    flags: &'a Flags,
    log: &'a StoredLog,
    output: &'a mut W,
    from: Offset,
    to: Offset,
    source: Source,
    /// Whether the text has named the source.
    is_announced: bool,
    is_sound: &'a mut bool,
}

impl<W: Write> Dump<'_, W> {
    fn take(&mut self, step: Step) -> Result<(), Stop> {
        let written = match step {
            Step::Enter(source, _) => {
                (self.source, self.is_announced) = (source, false);
                Ok(())
            }
            Step::Batch(batch, _) if batch.header.base_offset() > self.to => {
                return Err(Stop::PastTheEnd);
            }
            Step::Damage(damage) if damage.lost.start > self.to => return Err(Stop::PastTheEnd),
            Step::Batch(batch, position) if batch.header.end_offset() > self.from => {
                self.batch(&batch, position)
            }
            Step::Damage(damage)
                if damage.is_open_ended
                    || damage.lost.end.max(damage.lost.start + 1) > self.from =>
            {
                self.damage(&damage)
            }
            _ => Ok(()),
        };
        written.map_err(|error| Stop::Failed(cannot_write(error)))
    }

    fn batch(&mut self, batch: &Batch, position: Option<u64>) -> io::Result<()> {
        match self.flags.json {
            true => self.json("batch", batch_json(batch, self.file(), position))?,
            false => self.text(&batch_text(batch, position))?,
        }
        if !self.flags.records || batch.header.is_control() {
            return Ok(());
        }
        let unreadable = match batch.records() {
            Ok(records) => self.records(records)?,
            Err(error) => Some(error),
        };
        unreadable.map_or(Ok(()), |error| {
            self.damage(&Damage {
                source: self.source,
                bytes: position.map(|start| start..start + batch.size() as u64),
                lost: batch.header.base_offset()..batch.header.end_offset(),
                is_open_ended: false,
                cause: error.to_string(),
            })
        })
    }

    /// Returns the error that ended them early.
    fn records<E>(
        &mut self,
        records: impl Iterator<Item = Result<Record, E>>,
    ) -> io::Result<Option<E>> {
        for record in records {
            match record {
                Ok(record) if !(self.from..=self.to).contains(&record.offset) => {}
                Ok(record) if self.flags.json => self.json("record", record_json(&record))?,
                Ok(record) => self.text(&record_text(&record))?,
                Err(error) => return Ok(Some(error)),
            }
        }
        Ok(None)
    }

    fn damage(&mut self, damage: &Damage) -> io::Result<()> {
        *self.is_sound = false;
        match self.flags.json {
            true => self.json("damage", damage_json(self.log, damage)),
            false => self.text(&format!("damage: {}", describe(self.log, damage))),
        }
    }

    fn text(&mut self, line: &str) -> io::Result<()> {
        if !std::mem::replace(&mut self.is_announced, true) {
            let source = match self.source {
                Source::Segment(name) => format!("{name}.log"),
                Source::Journal => "the journal".into(),
            };
            writeln!(self.output, "{} in {source}", title(self.log))?;
        }
        writeln!(self.output, "  {line}")
    }

    fn json(&mut self, kind: &str, mut object: Value) -> io::Result<()> {
        object["type"] = kind.into();
        object["topic"] = json!(self.log.topic);
        object["partition"] = self.log.id.index.into();
        writeln!(self.output, "{}", json_line(&object))
    }

    fn file(&self) -> Option<String> {
        match self.source {
            Source::Segment(name) => Some(self.log.path(name).to_string_lossy().into_owned()),
            Source::Journal => None,
        }
    }
}

fn kind_of(batch: &Batch) -> &'static str {
    match Marker::parse(batch) {
        Some(marker) if marker.is_commit => "commit",
        Some(_) => "abort",
        None if batch.header.is_control() => "control",
        None if batch.header.is_gap() => "gap",
        None => "batch",
    }
}

fn batch_text(batch: &Batch, position: Option<u64>) -> String {
    let header = &batch.header;
    let mut fields = vec![format!(
        "{} offsets={}..{} records={} epoch={}",
        kind_of(batch),
        header.base_offset(),
        header.end_offset() + -1,
        header.record_count(),
        header.leader_epoch()
    )];
    fields.extend(position.map(|position| format!("position={position}")));
    fields.push(format!("bytes={}", batch.size()));
    if header.record_count() > 0 {
        let (codec, time) = (header.compression(), header.max_timestamp());
        fields.push(format!("compression={codec} max_timestamp={time}"));
    }
    if header.producer_id() != ProducerId::NONE {
        let (id, epoch) = (header.producer_id(), header.producer_epoch());
        fields.push(format!("producer={id} producer_epoch={epoch}"));
    }
    if header.base_sequence() >= 0 {
        fields.push(format!("sequence={}", header.base_sequence()));
    }
    if header.is_transactional() && !header.is_control() {
        fields.push("transactional".into());
    }
    fields.join(" ")
}

fn batch_json(batch: &Batch, file: Option<String>, position: Option<u64>) -> Value {
    let header = &batch.header;
    json!({
        "kind": kind_of(batch),
        "file": file,
        "position": position,
        "bytes": batch.size(),
        "start_offset": header.base_offset().0,
        "end_offset": header.end_offset().0,
        "records": header.record_count(),
        "leader_epoch": header.leader_epoch().0,
        "compression": header.compression().name(),
        "crc": header.crc(),
        "max_timestamp": header.max_timestamp(),
        "log_append_time": header.timestamp_type() == TimestampType::LogAppendTime,
        "producer_id": header.producer_id().0,
        "producer_epoch": header.producer_epoch(),
        "base_sequence": header.base_sequence(),
        "transactional": header.is_transactional(),
    })
}

fn record_text(record: &Record) -> String {
    let mut fields = vec![format!(
        "  offset={} timestamp={} key={} value={}",
        record.offset,
        record.timestamp,
        Quoted(record.key.as_deref()),
        Quoted(record.value.as_deref())
    )];
    for header in &record.headers {
        let (key, value) = (Quoted(Some(header.key.as_bytes())), header.value.as_deref());
        fields.push(format!("header={key}:{}", Quoted(value)));
    }
    fields.join(" ")
}

fn record_json(record: &Record) -> Value {
    let headers = (record.headers.iter()).map(|it| HeaderJson::new(&it.key, it.value.as_deref()));
    json!(RecordJson {
        offset: record.offset.0,
        timestamp: record.timestamp,
        key: record.key.as_deref().map(BytesJson::new),
        value: record.value.as_deref().map(BytesJson::new),
        headers: headers.collect(),
    })
}

/// Any bytes as text that a terminal only shows, or `null`.
struct Quoted<'a>(Option<&'a [u8]>);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(bytes) = self.0 else {
            return formatter.write_str("null");
        };
        formatter.write_char('"')?;
        for chunk in bytes.utf8_chunks() {
            for character in chunk.valid().chars() {
                match character {
                    '\'' => formatter.write_char(character)?,
                    _ => write!(formatter, "{}", character.escape_debug())?,
                }
            }
            for byte in chunk.invalid() {
                write!(formatter, "\\x{byte:02x}")?;
            }
        }
        formatter.write_char('"')
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_byte_of_a_record_reaches_the_terminal_as_a_control_character() {
        let text = "é \"it's\"\n\u{1b}[2J\u{9b}\u{202e}";
        let quoted = Quoted(Some(&[text.as_bytes(), b"\xff"].concat())).to_string();
        assert_eq!(quoted, r#""é \"it's\"\n\u{1b}[2J\u{9b}\u{202e}\xff""#);

        let line = json_line(&BytesJson::new(text.as_bytes()));
        assert!(!line.contains(char::is_control), "{line:?}");
        assert_eq!(serde_json::from_str::<Value>(&line).unwrap(), text);
        assert_eq!(json!(BytesJson::new(b"\xff")), json!({ "base64": "/w==" }));
    }
}
