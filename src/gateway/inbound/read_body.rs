//! Reading a request's body for its route, its key or its protocol. It is buffered once, however often it is read.

use http::request::Parts;
use tokio::time::Instant;

use super::client_request::ClientRequest;
use crate::{
    content::Content,
    gateway::{context::RequestContext, errors::Problem, state::is_heavy},
    transport::BodyBuffer,
};

pub async fn read_body<T: Send + 'static>(
    context: &mut RequestContext,
    request: &mut ClientRequest,
    limit: usize,
    read: impl FnOnce(&Parts, &Content) -> T + Send + 'static,
) -> Result<T, Problem> {
    let (began, patience) = (Instant::now(), *context.route.settings.timeout / 2);
    let mut buffer =
        BodyBuffer::for_request(limit, context.space(), patience, *context.config.settings.limits.body_timeout);
    let body = buffer.fill(&mut request.body).await;
    context.upload_time += began.elapsed().saturating_sub(patience - buffer.patience);
    let body = body?;
    if !is_heavy(&request.head.headers, &body) {
        return Ok(read(&request.head, &Content::new(&request.head.headers, &body, limit)));
    }
    let head = request.head.clone();
    Ok(context.offload(move || read(&head, &Content::new(&head.headers, &body, limit))).await?)
}
