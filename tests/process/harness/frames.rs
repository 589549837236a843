//! Kafka's requests and responses on a blocking socket, one at a time and with no retries.

use std::io::{self, Read, Write};
use std::net::TcpStream;

use ringwake::internals::protocol::{Request, decode_response, encode_request};

use super::PATIENCE;

/// Above any reply in the tests, and below a TLS record's header read as a length.
const MAX_FRAME_BYTES: usize = 256 << 20;

pub fn connect(address: &str) -> io::Result<TcpStream> {
    let socket = TcpStream::connect(address)?;
    socket.set_read_timeout(Some(PATIENCE))?;
    Ok(socket)
}

pub fn send<R: Request>(socket: &mut impl Write, version: i16, request: &R) -> io::Result<()> {
    socket.write_all(&encode_request(0, version, "test", request).to_bytes())
}

pub fn receive<R: Request>(socket: &mut impl Read, version: i16) -> io::Result<R::Response> {
    let frame = receive_bytes(socket)?;
    Ok(decode_response::<R>(version, frame.into()).unwrap().1)
}

/// The next frame, without its length.
pub fn receive_bytes(socket: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    socket.read_exact(&mut length)?;
    let length = u32::from_be_bytes(length) as usize;
    if length > MAX_FRAME_BYTES {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut frame = vec![0; length];
    socket.read_exact(&mut frame)?;
    Ok(frame)
}

pub fn ask<R: Request>(
    socket: &mut (impl Read + Write),
    version: i16,
    request: &R,
) -> io::Result<R::Response> {
    send(socket, version, request)?;
    receive::<R>(socket, version)
}
