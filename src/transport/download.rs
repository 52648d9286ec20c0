//! A backend's answer, freed of what belongs to its connection: hop-by-hop headers and transfer codings.

use std::{
    io::{self, Write},
    mem::take,
};

use bytes::{Buf, Bytes};
use flate2::write::MultiGzDecoder;
use futures_util::stream::try_unfold;
use http::{
    HeaderValue, Response, StatusCode, Version,
    header::{CONTENT_ENCODING, TRANSFER_ENCODING},
    response::Parts,
};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};

use super::{Body, strip_hop_by_hop, tokens};

/// `release` is called at the end of the body, when its connection can be reused.
pub fn from_backend(mut head: Parts, body: Incoming, release: impl FnOnce() + Send + Sync + 'static) -> Response<Body> {
    let mut body = Body::download(body, release);
    head.version = Version::HTTP_11;
    if head.status == StatusCode::SWITCHING_PROTOCOLS {
        return Response::from_parts(head, body);
    }
    let is_coding = |it: &&str| !["chunked", "identity", ""].iter().any(|none| it.eq_ignore_ascii_case(none));
    let codings = tokens(&head.headers, &TRANSFER_ENCODING).filter(is_coding);
    let codings = codings.collect::<Vec<_>>().join(", ").to_ascii_lowercase();
    strip_hop_by_hop(&mut head.headers);
    match codings.as_str() {
        _ if codings.is_empty() || body.is_end_stream() => {}
        "gzip" | "x-gzip" => body = gunzip(body),
        // The bytes stay as they are, under a label that crosses the gateway.
        _ => _ = HeaderValue::try_from(codings).map(|label| head.headers.try_append(CONTENT_ENCODING, label)),
    }
    Response::from_parts(head, body)
}

/// Each write to the decoder gives a bounded piece, however well the body was compressed.
fn gunzip(body: Body) -> Body {
    Body::from_chunks(try_unfold(Some((body, MultiGzDecoder::new(Vec::new()))), async |state| {
        let Some((mut body, mut decoder)) = state else { return Ok(None) };
        let Some(frame) = body.frame().await else { return Ok(Some((decoder.finish()?.into(), None))) };
        body.buffered = frame?.into_data().unwrap_or_default();
        if !body.buffered.is_empty() {
            let used = Some(decoder.write(&body.buffered)?).filter(|used| *used > 0);
            body.buffered.advance(used.ok_or(io::ErrorKind::InvalidData)?);
            decoder.flush()?;
        }
        Ok(Some((Bytes::from(take(decoder.get_mut())), Some((body, decoder)))))
    }))
}
