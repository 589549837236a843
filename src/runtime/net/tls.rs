//! TLS on a [`Stream`]: the handshake, and moving records between the socket and rustls.

use std::cell::RefCell;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustls::pki_types::ServerName;
use rustls::{
    CertificateError, ClientConfig, ClientConnection, Connection, ServerConfig, ServerConnection,
};

use super::records::{Records, flush, refusal};
use super::{Stream, send};
use crate::runtime::{timeout_at, yield_if_needed};
use crate::security::tls::subject;

/// The most ciphertext that one system call reads.
const SCRATCH_BYTES: usize = 256 << 10;
/// A read may go this far past what was asked for, to get the whole of the last record.
const RECORD_BYTES: usize = 17 << 10;
/// How long the other end gets to read why it was refused.
const LINGER: Duration = Duration::from_millis(200);

thread_local! {
    /// rustls would read 4 KiB at a time. One for the shard, so that idle connections hold none.
    static SCRATCH: RefCell<Box<[u8]>> = RefCell::new(vec![0; SCRATCH_BYTES].into());
}

impl Stream {
    /// Runs the server's half of the handshake. From then on all reads and writes go through TLS.
    ///
    /// Bound it with `timeout_at`, and drop the stream if it fails or is cancelled.
    /// `security::tls::explain` puts an error into words.
    pub async fn accept_tls(&self, config: Arc<ServerConfig>) -> io::Result<()> {
        let connection = ServerConnection::new(config).map_err(refusal)?;
        // Boxed, so that the tasks of plain connections do not carry room for it.
        Box::pin(self.shake_hands(connection.into())).await
    }

    /// Like `accept_tls`, for the client's half.
    pub async fn connect_tls(
        &self,
        config: Arc<ClientConfig>,
        server: ServerName<'static>,
    ) -> io::Result<()> {
        let connection = ClientConnection::new(config, server).map_err(refusal)?;
        Box::pin(self.shake_hands(connection.into())).await
    }

    pub fn is_tls(&self) -> bool {
        self.tls.get().is_some()
    }

    /// The subject of the other end's verified certificate, in RFC 2253 form, if it showed one.
    pub fn peer_subject(&self) -> Option<String> {
        let records = self.tls.get()?.borrow();
        subject(records.connection().peer_certificates()?.first()?)
    }

    /// A value that only the two ends of this TLS connection know (RFC 9266).
    pub fn channel_binding(&self) -> Option<[u8; 32]> {
        let records = self.tls.get()?.borrow();
        let label = b"EXPORTER-Channel-Binding";
        let binding = (records.connection()).export_keying_material([0; 32], label, Some(&[]));
        Some(binding.expect("the handshake is over"))
    }

    async fn shake_hands(&self, mut connection: Connection) -> io::Result<()> {
        loop {
            let send = |socket: &TcpStream| flush(&mut connection, &mut Sender(socket));
            self.writing.attempt(&self.socket, send).await?;
            if !connection.is_handshaking() {
                break;
            }
            let receive = |mut socket: &TcpStream| connection.read_tls(&mut socket);
            if self.reading.attempt(&self.socket, receive).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            // What follows may be a signature.
            yield_if_needed().await;
            if let Err(error) = connection.process_new_packets() {
                self.deliver_alert(&mut connection).await;
                return Err(refusal(error));
            }
        }
        // Or its holder would pass for a client without a certificate.
        if let Some([certificate, ..]) = connection.peer_certificates()
            && subject(certificate).is_none()
        {
            return Err(refusal(CertificateError::BadEncoding.into()));
        }
        let records = Box::new(RefCell::new(Records::new(connection)));
        assert!(self.tls.set(records).is_ok(), "a stream starts TLS once");
        Ok(())
    }

    /// Closing with input unread resets the connection, and a client that is still writing would
    /// then report the reset and not the alert.
    async fn deliver_alert(&self, connection: &mut Connection) {
        let socket = self.socket.get_ref();
        flush(connection, &mut Sender(socket)).ok();
        socket.shutdown(Shutdown::Write).ok();
        let deadline = Instant::now() + LINGER;
        let discard = async {
            let mut unwanted = vec![0; RECORD_BYTES];
            while Instant::now() < deadline
                && let Ok(1..) = self.read_plain(&mut unwanted).await
            {}
        };
        timeout_at(deadline, discard).await;
    }

    /// With no room in `buffers`, waits until there is something to report.
    pub(super) async fn read_tls(
        &self,
        records: &RefCell<Records>,
        buffers: &mut [IoSliceMut<'_>],
    ) -> io::Result<usize> {
        yield_if_needed().await;
        let mut length = records.borrow_mut().decrypt_backlog(buffers)?;
        let room: usize = buffers.iter().map(|buffer| buffer.len()).sum();
        let wanted = SCRATCH_BYTES.min(room + RECORD_BYTES);
        loop {
            if let Some(length) = length {
                return Ok(length);
            }
            let receive = |mut socket: &TcpStream| {
                SCRATCH.with_borrow_mut(|scratch| {
                    let received = socket.read(&mut scratch[..wanted])?;
                    // Many clients just close. Frames have lengths, so a cut one is still noticed.
                    if received == 0 {
                        return Ok(Some(0));
                    }
                    if received < wanted {
                        self.reading.clear();
                    }
                    records.borrow_mut().decrypt(&scratch[..received], buffers)
                })
            };
            length = self.reading.attempt(&self.socket, receive).await?;
            // Never with plain text in hand, which a cancelled call would lose.
            if length.is_none() {
                yield_if_needed().await;
            }
        }
    }

    pub(super) async fn write_tls(
        &self,
        records: &RefCell<Records>,
        slices: &[IoSlice<'_>],
    ) -> io::Result<usize> {
        yield_if_needed().await;
        let send = |socket: &TcpStream| records.borrow_mut().write(slices, &mut Sender(socket));
        self.writing.attempt(&self.socket, send).await
    }

    pub(super) fn close_tls(&self, records: &RefCell<Records>) {
        (records.borrow_mut()).close(&mut Sender(self.socket.get_ref()));
    }
}

/// A socket whose writes never raise SIGPIPE.
struct Sender<'a>(&'a TcpStream);

impl Write for Sender<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        send(self.0, &[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        send(self.0, slices)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
