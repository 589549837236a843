//! TCP sockets, plain or with TLS.
//!
//! The ring only reports readiness. Reads and writes are plain non-blocking calls on the caller's
//! own memory, so they copy nothing in user space and can be cancelled at any point. A call that
//! is sure to block is not made: a short read or write shows that the socket is drained or full.

mod records;
#[cfg(test)]
mod tests;
mod tls;

use std::cell::{OnceCell, RefCell};
use std::io::{self, IoSlice, IoSliceMut, Read};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use glommio::io::PollableFd;
use rustix::io::Errno;
use socket2::{Domain, SockRef, Socket, Type};

use self::records::Records;
use super::readiness::{Interest, Readiness};
use super::task::yield_if_needed;

/// The kernel lowers this to `net.core.somaxconn`.
const BACKLOG: i32 = 65_535;
/// The most slices that one `sendmsg` takes.
pub const MAX_WRITE_SLICES: usize = libc::UIO_MAXIOV as usize;

/// A bound port that belongs to no shard yet.
#[derive(Debug)]
pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
}

impl Listener {
    /// Fails if the port is in use. glommio's listener would share it with the other broker.
    pub fn bind(address: SocketAddr) -> io::Result<Self> {
        let socket = open_socket(address)?;
        socket.set_reuse_address(true)?;
        socket.bind(&address.into())?;
        socket.listen(BACKLOG)?;
        let socket = TcpListener::from(socket);
        let address = socket.local_addr()?;
        Ok(Self { socket, address })
    }

    /// The address, with the port that the kernel chose if 0 was asked for.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// Gives the port to the current shard.
    pub fn into_acceptor(self) -> Acceptor {
        Acceptor {
            socket: PollableFd::new(self.socket).expect("wrapping cannot fail"),
            incoming: Readiness::new(Interest::Read),
        }
    }

    /// The non-blocking socket, for another runtime.
    pub fn into_std(self) -> TcpListener {
        self.socket
    }
}

/// Accepts connections on one shard.
pub struct Acceptor {
    incoming: Readiness,
    socket: PollableFd<TcpListener>,
}

impl Acceptor {
    /// Cancel-safe. An error, such as too many open files, leaves the acceptor usable, and may
    /// well come again at once: pause before the next call.
    pub async fn accept(&self) -> io::Result<Accepted> {
        yield_if_needed().await;
        let (socket, peer) = self
            .incoming
            .attempt(&self.socket, TcpListener::accept)
            .await?;
        socket.set_nonblocking(true)?;
        Ok(Accepted {
            socket,
            peer,
            tls: OnceCell::new(),
        })
    }
}

/// A connection on its way to the shard that will serve it.
#[derive(Debug)]
pub struct Accepted {
    socket: TcpStream,
    peer: SocketAddr,
    tls: OnceCell<Box<RefCell<Records>>>,
}

impl Accepted {
    /// A connection within this process, said to come from `peer`, and its non-blocking other end.
    pub fn pair(peer: SocketAddr) -> io::Result<(Self, UnixStream)> {
        let (near, far) = UnixStream::pair()?;
        near.set_nonblocking(true)?;
        far.set_nonblocking(true)?;
        // A `Stream` makes only calls that every stream socket has.
        let socket = OwnedFd::from(near).into();
        let tls = OnceCell::new();
        Ok((Self { socket, peer, tls }, far))
    }

    /// For a connection that `peer` makes through a go-between.
    pub fn on_behalf_of(self, peer: SocketAddr) -> Self {
        Self { peer, ..self }
    }

    pub fn peer_addr(&self) -> SocketAddr {
        self.peer
    }

    /// Gives the connection to the current shard.
    pub fn attach(self) -> Stream {
        Stream {
            tls: self.tls,
            ..Stream::new(self.socket, self.peer)
        }
    }
}

/// A connection. One task may read while another writes.
pub struct Stream {
    reading: Readiness,
    writing: Readiness,
    socket: PollableFd<TcpStream>,
    peer: SocketAddr,
    /// Set once a TLS handshake is over.
    tls: OnceCell<Box<RefCell<Records>>>,
}

impl Stream {
    fn new(socket: TcpStream, peer: SocketAddr) -> Self {
        Self {
            reading: Readiness::new(Interest::Read),
            writing: Readiness::new(Interest::Write),
            socket: PollableFd::new(socket).expect("wrapping cannot fail"),
            peer,
            tls: OnceCell::new(),
        }
    }

    /// Cancel-safe: bound it with `timeout_at`.
    pub async fn connect(address: SocketAddr) -> io::Result<Self> {
        let socket = open_socket(address)?;
        if let Err(error) = socket.connect(&address.into())
            && Errno::from_io_error(&error) != Some(Errno::INPROGRESS)
        {
            return Err(error);
        }
        let stream = Self::new(socket.into(), address);
        stream.writing.clear();
        stream.writing.wait(&stream.socket).await?;
        match stream.socket.get_ref().take_error()? {
            Some(error) => Err(error),
            None => Ok(stream),
        }
    }

    /// Reads at least one byte, or none at the end of the stream. Cancel-safe, and yields when the
    /// task has run for long.
    pub async fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.tls.get() {
            Some(records) => self.read_tls(records, &mut [IoSliceMut::new(buffer)]).await,
            None => self.read_plain(buffer).await,
        }
    }

    async fn read_plain(&self, buffer: &mut [u8]) -> io::Result<usize> {
        yield_if_needed().await;
        let length = self
            .reading
            .attempt(&self.socket, |mut socket| socket.read(buffer))
            .await?;
        if (1..buffer.len()).contains(&length) {
            self.reading.clear();
        }
        Ok(length)
    }

    /// Like `read`, filling each of `buffers` before the next.
    pub async fn read_vectored(&self, buffers: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        if let Some(records) = self.tls.get() {
            return self.read_tls(records, buffers).await;
        }
        yield_if_needed().await;
        let length = self
            .reading
            .attempt(&self.socket, |mut socket| socket.read_vectored(buffers))
            .await?;
        if (1..buffers.iter().map(|buffer| buffer.len()).sum()).contains(&length) {
            self.reading.clear();
        }
        Ok(length)
    }

    /// Waits for the next byte on the wire, and leaves it there. `None` at the end of the stream.
    pub async fn peek(&self) -> io::Result<Option<u8>> {
        let mut byte = [0];
        let peek = |socket: &TcpStream| socket.peek(&mut byte);
        let length = self.reading.attempt(&self.socket, peek).await?;
        Ok((length > 0).then_some(byte[0]))
    }

    /// Waits until `read` has something to report, so that an idle connection needs no buffer.
    ///
    /// After a short read this makes no system call. After one that filled its buffer, only a peek
    /// can tell whether anything is left.
    pub async fn readable(&self) {
        if let Some(records) = self.tls.get() {
            self.read_tls(records, &mut []).await.ok();
            return;
        }
        if self.reading.is_ready() {
            let peek = self.socket.get_ref().peek(&mut [0]);
            if peek.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
                self.reading.clear();
            }
        }
        // If waiting fails it will fail again in `read`, which can say so.
        self.reading.wait(&self.socket).await.ok();
    }

    /// Writes a prefix of `slices` with one `sendmsg`, and never raises SIGPIPE. Cancel-safe.
    ///
    /// Under TLS a cancelled call may have sent part of a record, so the next must begin with the
    /// same bytes. What a call reports as written is in the socket either way.
    pub async fn write_vectored(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        let slices = &slices[..slices.len().min(MAX_WRITE_SLICES)];
        if let Some(records) = self.tls.get() {
            return self.write_tls(records, slices).await;
        }
        let send = |socket: &TcpStream| send(socket, slices);
        let length = self.writing.attempt(&self.socket, send).await?;
        if length < slices.iter().map(|slice| slice.len()).sum() {
            self.writing.clear();
        }
        Ok(length)
    }

    /// Takes the connection off this shard, so that another can attach it.
    pub fn detach(self) -> Accepted {
        Accepted {
            socket: self.socket.into_inner(),
            peer: self.peer,
            tls: self.tls,
        }
    }

    /// Ends both directions, which wakes any task that waits to read or write. What has been
    /// written is still delivered.
    pub fn shutdown(&self) {
        if let Some(records) = self.tls.get() {
            self.close_tls(records);
        }
        // It fails only if the connection has ended already.
        self.socket.get_ref().shutdown(Shutdown::Both).ok();
    }

    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.socket.get_ref().local_addr()
    }

    pub fn peer_addr(&self) -> SocketAddr {
        self.peer
    }
}

fn send(socket: &TcpStream, slices: &[IoSlice<'_>]) -> io::Result<usize> {
    SockRef::from(socket).send_vectored_with_flags(slices, libc::MSG_NOSIGNAL)
}

/// Connections inherit these options from the socket that accepts them.
fn open_socket(address: SocketAddr) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_nonblocking(true)?;
    socket.set_tcp_nodelay(true)?;
    // So that a peer that vanished does not hold its connection for ever.
    socket.set_keepalive(true)?;
    Ok(socket)
}
