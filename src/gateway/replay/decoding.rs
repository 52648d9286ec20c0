//! A stored body, decoded for a client that does not accept its content coding.

use std::io::{self, Read};

use bytes::Bytes;
use http::{HeaderMap, header::ACCEPT_ENCODING};

use crate::{
    content::{Coding, decoding_reader, gunzip, known_codings},
    gateway::{context::RequestContext, errors::Code},
    resilience::{Holding, SMALL_BODY, attach},
    transport::tokens,
};

enum Measured {
    Small(Vec<u8>),
    Large(usize),
}

/// All of an answer's codings, if the gateway can undo them and the request does not accept one of them.
pub fn codings_to_undo(answer: &HeaderMap, request: &HeaderMap) -> Option<Vec<Coding>> {
    known_codings(answer).filter(|codings| !codings.iter().all(|coding| accepts(request, *coding)))
}

/// A request with no `Accept-Encoding` accepts none: RFC 9110 would allow any, but such clients seldom decode.
fn accepts(request: &HeaderMap, coding: Coding) -> bool {
    let listed = || tokens(request, &ACCEPT_ENCODING).map(|item| item.split_once(';').unwrap_or((item, "")));
    let named = listed().find(|(name, _)| name.trim().parse() == Ok(coding));
    let Some((_, parameters)) = named.or_else(|| listed().find(|(name, _)| name.trim() == "*")) else { return false };
    let mut parameters = parameters.split(';').filter_map(|parameter| parameter.split_once('='));
    let weight = parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case("q"));
    weight.is_none_or(|(_, weight)| weight.trim().parse().is_ok_and(|weight: f32| weight > 0.0))
}

/// `None` if the body is not in those codings, or could never fit in memory.
///
/// A large body is decoded twice, first only to learn its size. So a decompression bomb holds no buffer space.
pub async fn decode(context: &RequestContext, codings: Vec<Coding>, body: Bytes) -> Result<Option<Bytes>, Code> {
    // The other decoders may fill a window of megabytes before they give a byte.
    if codings == [Coding::Gzip]
        && body.len() <= SMALL_BODY
        && let Ok(decoded) = gunzip(&body, SMALL_BODY)
    {
        return Ok(Some(decoded.into()));
    }
    let limit = *context.config.settings.limits.max_buffered;
    let (measured, codings, body) = context.offload(move || (measure(&codings, &body, limit), codings, body)).await?;
    let size = match measured {
        Some(Measured::Large(size)) => size,
        Some(Measured::Small(decoded)) => return Ok(Some(decoded.into())),
        None => return Ok(None),
    };
    let space = reserve(context, size).await?;
    let decode = move || {
        let mut decoded = vec![0; size];
        reader(&codings, &body, limit)?.read_exact(&mut decoded).ok()?;
        Some(attach(decoded, space))
    };
    context.offload(decode).await
}

fn measure(codings: &[Coding], body: &[u8], limit: usize) -> Option<Measured> {
    let (mut reader, mut start) = (reader(codings, body, limit)?, Vec::new());
    reader.by_ref().take(SMALL_BODY as u64).read_to_end(&mut start).ok()?;
    let rest = usize::try_from(io::copy(&mut reader, &mut io::sink()).ok()?).ok()?;
    match start.len() + rest {
        size if size > limit => None,
        ..=SMALL_BODY => Some(Measured::Small(start)),
        size => Some(Measured::Large(size)),
    }
}

/// One byte more than `limit` shows that there is too much.
fn reader<'a>(codings: &[Coding], body: &'a [u8], limit: usize) -> Option<Box<dyn Read + 'a>> {
    decoding_reader(codings, body, (limit as u64).saturating_add(1)).ok()
}

pub async fn reserve(context: &RequestContext, size: usize) -> Result<Holding, Code> {
    let space = context.space();
    space.grow_to(size, context.deadline()).await.then_some(space).ok_or(Code::Overloaded)
}
