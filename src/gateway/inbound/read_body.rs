//! Reading a request's body for its route, its key or its protocol. It is buffered once, however often it is read.

use http::request::Parts;

use super::client_request::ClientRequest;
use crate::{
    content::Content,
    gateway::{context::RequestContext, errors::Problem, state::is_heavy},
    transport::{BodyBuffer, BufferPolicy},
};

pub async fn read_body<T: Send + 'static>(
    context: &RequestContext,
    request: &mut ClientRequest,
    limit: usize,
    read: impl FnOnce(&Parts, &Content) -> T + Send + 'static,
) -> Result<T, Problem> {
    let policy = BufferPolicy::Request { max_pause: *context.config.settings.limits.body_timeout };
    let body = BodyBuffer::new(limit, &context.gateway.buffers, policy).fill(&mut request.body).await?;
    if !is_heavy(&request.head.headers, &body) {
        return Ok(read(&request.head, &Content::new(&request.head.headers, &body, limit)));
    }
    let head = request.head.clone();
    Ok(context.gateway.offload(move || read(&head, &Content::new(&head.headers, &body, limit))).await?)
}
