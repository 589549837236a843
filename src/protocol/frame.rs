//! Whole requests and responses: a header, then a message. Frames come in without their four-byte
//! length prefix and go out with it.
//!
//! Bytes after the last field are ignored, as Kafka ignores them.

use bytes::{Buf, Bytes};

use super::{ApiKey, DecodeError, ErrorCode, MAX_STRING_BYTES, Reader, Request, Str, Writer};

/// The longest frame that is read, not counting its length prefix.
pub const MAX_FRAME_BYTES: usize = 100 << 20;
/// The most array elements and tagged fields in one request, at all depths together.
pub const MAX_REQUEST_ELEMENTS: usize = 500_000;
/// The same for a response. Metadata has about seven for each partition of the cluster.
pub const MAX_RESPONSE_ELEMENTS: usize = 16_000_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RequestHeader {
    pub key: ApiKey,
    pub version: i16,
    pub correlation_id: i32,
    pub client_id: Option<Str>,
}

/// An encoded frame, as the chunks of a vectored write. No chunk is empty.
#[derive(Clone, Debug)]
pub struct Frame {
    chunks: Vec<Bytes>,
    length: usize,
}

impl Frame {
    pub(super) fn new(chunks: Vec<Bytes>, length: usize) -> Self {
        Self { chunks, length }
    }

    /// In bytes, with the length prefix.
    #[expect(clippy::len_without_is_empty, reason = "the prefix is always there")]
    pub fn len(&self) -> usize {
        self.length
    }

    pub fn chunks(&self) -> &[Bytes] {
        &self.chunks
    }

    pub fn into_chunks(self) -> Vec<Bytes> {
        self.chunks
    }

    /// Copies, unless there is only one chunk.
    pub fn to_bytes(&self) -> Bytes {
        match self.chunks.as_slice() {
            [only] => only.clone(),
            chunks => chunks.concat().into(),
        }
    }
}

/// Splits a request into its header and its body.
///
/// ApiVersions passes at any version, since a client that is too new must be told what to use.
pub fn decode_request_header(mut frame: Bytes) -> Result<(RequestHeader, Bytes), DecodeError> {
    let mut reader = Reader::new(&frame, 0, false, 0);
    let code = reader.read()?;
    let version = reader.read()?;
    let correlation_id = reader.read()?;
    let key = ApiKey::from_code(code).ok_or(DecodeError::UnknownApiKey(code))?;
    let mut header = RequestHeader {
        key,
        version,
        correlation_id,
        client_id: None,
    };
    if is_unknown_api_versions(key, version) {
        return Ok((header, Bytes::new()));
    }
    if !key.versions().contains(&version) {
        return Err(DecodeError::UnsupportedVersion { key, version });
    }

    // The client id keeps its two-byte length in a flexible header.
    if let Ok(length) = usize::try_from(reader.read::<i16>()?) {
        header.client_id = Some(Str::from_utf8_lossy(reader.share(length)?));
    }
    frame.advance(frame.len() - reader.remaining_bytes());

    let mut reader = Reader::new(
        &frame,
        version,
        key.is_flexible(version),
        MAX_REQUEST_ELEMENTS,
    );
    reader.tagged_fields(|_, _| Ok(()))?;
    frame.advance(frame.len() - reader.remaining_bytes());
    Ok((header, frame))
}

/// An ApiVersions request of an unknown version decodes as the default one.
pub fn decode_request<R: Request>(header: &RequestHeader, body: Bytes) -> Result<R, DecodeError> {
    debug_assert_eq!(header.key, R::KEY);
    if is_unknown_api_versions(R::KEY, header.version) {
        return Ok(R::default());
    }
    let flexible = R::KEY.is_flexible(header.version);
    Reader::new(&body, header.version, flexible, MAX_REQUEST_ELEMENTS).read()
}

/// The answer to an ApiVersions request of an unknown version takes the layout of version 0.
pub fn encode_response<R: Request>(
    correlation_id: i32,
    version: i16,
    response: &R::Response,
) -> Frame {
    let version = if is_unknown_api_versions(R::KEY, version) {
        0
    } else {
        version
    };
    let mut writer = Writer::new(version, R::KEY.is_flexible(version));
    writer.write(&correlation_id);
    if response_header_may_have_tags(R::KEY) {
        writer.tagged_fields([]);
    }
    writer.write(response);
    writer.finish()
}

pub fn encode_request<R: Request>(
    correlation_id: i32,
    version: i16,
    client_id: &str,
    request: &R,
) -> Frame {
    let client_id = &client_id[..client_id.floor_char_boundary(MAX_STRING_BYTES)];
    let mut writer = Writer::new(version, R::KEY.is_flexible(version));
    writer.write(&R::KEY.code());
    writer.write(&version);
    writer.write(&correlation_id);
    writer.write(&(client_id.len() as i16));
    writer.copy(client_id.as_bytes());
    writer.tagged_fields([]);
    writer.write(request);
    writer.finish()
}

/// Gives the correlation id and the response to a request that was sent at `version`.
pub fn decode_response<R: Request>(
    version: i16,
    frame: Bytes,
) -> Result<(i32, R::Response), DecodeError> {
    // A broker that does not know our ApiVersions says so in the layout of version 0.
    let refusal = ErrorCode::UNSUPPORTED_VERSION.0.to_be_bytes();
    let is_refusal = R::KEY == ApiKey::ApiVersions && frame.get(4..6) == Some(&refusal);
    let version = if is_refusal { 0 } else { version };

    let flexible = R::KEY.is_flexible(version);
    let mut reader = Reader::new(&frame, version, flexible, MAX_RESPONSE_ELEMENTS);
    let correlation_id = reader.read()?;
    if response_header_may_have_tags(R::KEY) {
        reader.tagged_fields(|_, _| Ok(()))?;
    }
    Ok((correlation_id, reader.read()?))
}

fn is_unknown_api_versions(key: ApiKey, version: i16) -> bool {
    key == ApiKey::ApiVersions && !key.versions().contains(&version)
}

/// A client reads the ApiVersions header before it knows which versions the broker has (KIP-511).
fn response_header_may_have_tags(key: ApiKey) -> bool {
    key != ApiKey::ApiVersions
}
