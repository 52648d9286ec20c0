use std::io::Read;

use flate2::{
    Compression,
    read::{GzEncoder, ZlibEncoder},
};
use http::{HeaderMap, header::CONTENT_ENCODING};

use crate::content::{Content, DecodeError};

const TEXT: &[u8] = b"the same few words, the same few words";

fn encoded(coding: &str, plain: &[u8]) -> Vec<u8> {
    let mut encoder: Box<dyn Read> = match coding {
        "gzip" => Box::new(GzEncoder::new(plain, Compression::fast())),
        "deflate" => Box::new(ZlibEncoder::new(plain, Compression::fast())),
        "br" => Box::new(brotli::CompressorReader::new(plain, 4096, 5, 22)),
        _ => Box::new(zstd::stream::read::Encoder::new(plain, 3).unwrap()),
    };
    let mut bytes = Vec::new();
    encoder.read_to_end(&mut bytes).unwrap();
    bytes
}

fn decoded(coding: &str, sent: &[u8], limit: usize) -> Result<Vec<u8>, DecodeError> {
    let headers = HeaderMap::from_iter([(CONTENT_ENCODING, coding.parse().unwrap())]);
    Content::new(&headers, sent, limit).decoded().map(<[u8]>::to_vec)
}

#[test]
fn each_coding_is_decoded_whole_and_within_its_limit() {
    for coding in ["gzip", "deflate", "br", "zstd"] {
        let sent = encoded(coding, TEXT);
        assert_eq!(decoded(&coding.to_uppercase(), &sent, TEXT.len()), Ok(TEXT.into()), "{coding}");
        assert_eq!(decoded(coding, &sent, TEXT.len() - 1), Err(DecodeError::TooLarge), "{coding}");
        assert_eq!(decoded(coding, &sent[..sent.len() - 1], 1000), Err(DecodeError::Undecodable), "{coding}");
        assert_eq!(decoded(coding, b"", 1000), Ok(Vec::new()), "{coding}");
    }
}

#[test]
fn two_codings_are_undone_in_reverse_and_no_more_than_two() {
    let twice = encoded("br", &encoded("gzip", TEXT));
    assert_eq!(decoded("gzip, identity, br", &twice, 1000), Ok(TEXT.into()));
    assert_eq!(decoded("gzip, br, gzip", &encoded("gzip", &twice), 1000), Err(DecodeError::Undecodable));
    assert_eq!(decoded("compress", TEXT, 1000), Err(DecodeError::Undecodable));
}

#[test]
fn brotli_with_a_window_too_large_for_http_is_not_decoded() {
    let large = brotli::enc::BrotliEncoderParams { large_window: true, lgwin: 26, quality: 3, ..Default::default() };
    let mut sent = Vec::new();
    brotli::BrotliCompress(&mut &*TEXT, &mut sent, &large).unwrap();
    assert_eq!(decoded("br", &sent, 1000), Err(DecodeError::Undecodable));
}
