//! One connection's TLS after its handshake: ciphertext in, plain text out, and the reverse.
//!
//! Between calls it holds about two records of input at most, and one write's worth of output.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};

use rustls::Connection;

/// The most plain text that one write takes: eight records, for one system call.
const MAX_WRITE_BYTES: usize = 128 << 10;

#[derive(Debug)]
pub(super) struct Records {
    connection: Connection,
    /// Ciphertext that the last read had no room for.
    backlog: Vec<u8>,
    /// Plain text that is encrypted, and not yet reported as written.
    unreported_bytes: usize,
    /// Every read repeats it, once what came before it has been read.
    failure: Option<rustls::Error>,
}

impl Records {
    pub(super) fn new(mut connection: Connection) -> Self {
        connection.set_buffer_limit(Some(MAX_WRITE_BYTES));
        Self {
            connection,
            backlog: Vec::new(),
            unreported_bytes: 0,
            failure: None,
        }
    }

    pub(super) fn connection(&self) -> &Connection {
        &self.connection
    }

    /// Like `decrypt`, from what has arrived before.
    pub(super) fn decrypt_backlog(
        &mut self,
        buffers: &mut [IoSliceMut<'_>],
    ) -> io::Result<Option<usize>> {
        let backlog = std::mem::take(&mut self.backlog);
        self.decrypt(&backlog, buffers)
    }

    /// Fills `buffers` as far as it can, and keeps the rest of `ciphertext`. `None` means that it
    /// needs more, and has no backlog.
    pub(super) fn decrypt(
        &mut self,
        mut ciphertext: &[u8],
        buffers: &mut [IoSliceMut<'_>],
    ) -> io::Result<Option<usize>> {
        assert!(self.backlog.is_empty());
        let has_news = self.open_record(&mut ciphertext);
        let mut total = 0;
        for buffer in buffers {
            let mut filled = 0;
            while filled < buffer.len() && self.open_record(&mut ciphertext) {
                match self.connection.reader().read(&mut buffer[filled..]) {
                    Ok(length @ 1..) => filled += length,
                    _ => break,
                }
            }
            total += filled;
        }
        self.backlog = ciphertext.to_vec();
        match &self.failure {
            Some(failure) if total == 0 => Err(refusal(failure.clone())),
            _ => Ok(has_news.then_some(total)),
        }
    }

    /// Takes from `ciphertext` until there is plain text or the end to report, and says if there is.
    fn open_record(&mut self, ciphertext: &mut &[u8]) -> bool {
        while self.connection.wants_read() {
            if ciphertext.is_empty() || self.failure.is_some() {
                return false;
            }
            self.failure = match self.connection.read_tls(ciphertext) {
                Ok(_) => self.connection.process_new_packets().err(),
                Err(error) => Some(rustls::Error::General(error.to_string())),
            };
        }
        true
    }

    /// Encrypts a prefix of `slices`, sends it, and returns its length. If `socket` would block,
    /// the next call must begin with the same bytes, and finishes the job.
    pub(super) fn write(
        &mut self,
        slices: &[IoSlice<'_>],
        socket: &mut impl Write,
    ) -> io::Result<usize> {
        if self.unreported_bytes == 0 {
            self.unreported_bytes = self.connection.writer().write_vectored(slices)?;
        }
        flush(&mut self.connection, socket)?;
        let offered = slices.iter().map(|slice| slice.len()).sum();
        let length = self.unreported_bytes.min(offered);
        if length == 0 && offered > 0 {
            // The keys of TLS 1.2 wear out.
            return Err(io::ErrorKind::WriteZero.into());
        }
        self.unreported_bytes -= length;
        Ok(length)
    }

    /// Says goodbye, or why this end gave up, if `socket` has room.
    pub(super) fn close(&mut self, socket: &mut impl Write) {
        self.connection.send_close_notify();
        flush(&mut self.connection, socket).ok();
    }
}

pub(super) fn flush(connection: &mut Connection, socket: &mut impl Write) -> io::Result<()> {
    while connection.wants_write() {
        connection.write_tls(socket)?;
    }
    Ok(())
}

/// In the form that `security::tls::explain` knows.
pub(super) fn refusal(error: rustls::Error) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, error)
}
