//! Content codings: gzip, deflate, br and zstd, each decoded within a limit.

use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::{DeflateDecoder, GzDecoder, MultiGzDecoder, ZlibDecoder};
use http::{HeaderMap, header::CONTENT_ENCODING};

/// Each may expand to the limit, so a long list of them would multiply the work.
const MAX_CODINGS: usize = 2;
/// 8 MiB, which is the most that HTTP's zstd coding may use (RFC 9659).
const ZSTD_WINDOW_LOG: u32 = 23;
/// Begins a Brotli stream whose window may be 1 GiB, where HTTP's br coding has at most 16 MiB (RFC 7932).
const BROTLI_LARGE_WINDOW: u8 = 0x11;

#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString)]
#[strum(ascii_case_insensitive)]
pub enum Coding {
    #[strum(serialize = "gzip", serialize = "x-gzip")]
    Gzip,
    Deflate,
    Br,
    Zstd,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DecodeError {
    TooLarge,
    /// The coding is unknown, or the bytes are not in it.
    Undecodable,
}

fn codings(headers: &HeaderMap) -> impl DoubleEndedIterator<Item = &[u8]> {
    let listed =
        headers.get_all(CONTENT_ENCODING).into_iter().flat_map(|value| value.as_bytes().split(|it| *it == b','));
    listed.map(<[u8]>::trim_ascii).filter(|coding| !coding.is_empty() && !coding.eq_ignore_ascii_case(b"identity"))
}

pub fn is_encoded(headers: &HeaderMap) -> bool {
    codings(headers).next().is_some()
}

/// In the order in which they are undone. `None` if one is unknown, or there are too many.
pub fn known_codings(headers: &HeaderMap) -> Option<Vec<Coding>> {
    let known = codings(headers).rev().take(MAX_CODINGS + 1).map(|name| str::from_utf8(name).ok()?.parse().ok());
    known.collect::<Option<Vec<_>>>().filter(|known| known.len() <= MAX_CODINGS)
}

/// `None` if there is nothing to decode.
pub fn decode(headers: &HeaderMap, sent: &[u8], limit: usize) -> Result<Option<Vec<u8>>, DecodeError> {
    if sent.is_empty() {
        return Ok(None);
    }
    let mut decoded = None::<Vec<u8>>;
    for coding in known_codings(headers).ok_or(DecodeError::Undecodable)? {
        let body = decoded.as_deref().unwrap_or(sent);
        decoded = Some(match coding {
            Coding::Gzip => gunzip(body, limit),
            Coding::Deflate => read_within(ZlibDecoder::new(body), limit),
            _ => read_within(decoder(coding, body).map_err(|_| DecodeError::Undecodable)?, limit),
        }?);
    }
    Ok(decoded)
}

/// Decodes as it is read, and as leniently as a client does. It gives no more than `limit` bytes at any step.
pub fn decoding_reader<'a>(codings: &[Coding], sent: &'a [u8], limit: u64) -> io::Result<Box<dyn Read + 'a>> {
    let mut reader: Box<dyn Read> = Box::new(sent);
    for coding in codings {
        reader = Box::new(decoder(*coding, BufReader::new(reader))?.take(limit));
    }
    Ok(reader)
}

fn decoder<'a>(coding: Coding, mut encoded: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let first = *encoded.fill_buf()?.first().ok_or(io::ErrorKind::UnexpectedEof)?;
    Ok(match coding {
        Coding::Gzip => Box::new(MultiGzDecoder::new(encoded)),
        Coding::Deflate if first & 0x8f == 8 => Box::new(ZlibDecoder::new(encoded)),
        // Some servers leave out zlib's header.
        Coding::Deflate => Box::new(DeflateDecoder::new(encoded)),
        Coding::Br if first == BROTLI_LARGE_WINDOW => return Err(io::ErrorKind::InvalidData.into()),
        Coding::Br => Box::new(brotli_decompressor::Decompressor::new(encoded, 4096)),
        Coding::Zstd => {
            let mut decoder = zstd::Decoder::with_buffer(encoded)?;
            decoder.window_log_max(ZSTD_WINDOW_LOG)?;
            Box::new(decoder)
        }
    })
}

/// Whether gzip, and nothing else, encodes the body.
pub fn is_gzip(headers: &HeaderMap) -> bool {
    let mut encodings = headers.get_all(CONTENT_ENCODING).iter().map(|encoding| encoding.as_bytes());
    encodings.next().is_some_and(|only| only.eq_ignore_ascii_case(b"gzip") || only.eq_ignore_ascii_case(b"x-gzip"))
        && encodings.next().is_none()
}

/// `compressed` must be exactly one gzip member: readers disagree on any more.
pub fn gunzip(compressed: &[u8], limit: usize) -> Result<Vec<u8>, DecodeError> {
    let mut decoder = GzDecoder::new(compressed);
    let plain = read_within(&mut decoder, limit)?;
    decoder.into_inner().is_empty().then_some(plain).ok_or(DecodeError::Undecodable)
}

fn read_within(decoder: impl Read, limit: usize) -> Result<Vec<u8>, DecodeError> {
    let mut plain = Vec::new();
    match decoder.take((limit as u64).saturating_add(1)).read_to_end(&mut plain) {
        Ok(length) if length <= limit => Ok(plain),
        Ok(_) => Err(DecodeError::TooLarge),
        Err(_) => Err(DecodeError::Undecodable),
    }
}
