//! Choosing among routes that have a `when`.

use std::sync::Arc;

use http::request::Parts;

use super::{client_request::ClientRequest, read_body::read_body};
use crate::{
    content::{Content, DecodeError},
    gateway::{
        active_config::RouteState,
        context::RequestContext,
        errors::{Code, Problem},
    },
    request::{RequestView, RouteTarget},
    rules::{Message, Truth},
};

/// A route that the request's path, host and method match.
struct Candidate {
    route: Arc<RouteState>,
    target: RouteTarget,
}

/// Moves `context` on to the first route whose `when` holds. A body that cannot tell is refused, so that it slips past
/// no route.
pub async fn apply_conditions(context: &mut RequestContext, request: &mut ClientRequest) -> Result<(), Problem> {
    let config = context.config.clone();
    let mut candidates = Vec::new();
    for route in config.routes_for(&request.head.method, request.host(), &request.path) {
        let candidate = Candidate { route: route.clone(), target: route.settings.target(request.path.clone()) };
        match candidate.test(&request.head) {
            Truth::False => {}
            Truth::True => {
                candidates.push(candidate);
                break;
            }
            _ => candidates.push(candidate),
        }
    }
    let Some(first) = candidates.first() else { return Ok(()) };
    context.route = first.route.clone();
    if first.test(&request.head) != Truth::True {
        let conditional = candidates.iter().map(|it| &it.route.settings).filter(|route| route.when.is_some());
        let limit = conditional.map(|route| *route.max_request).max().unwrap_or_default();
        let choose = move |head: &Parts, content: &Content| first_that_holds(&candidates, head, content);
        context.route = read_body(context, request, limit, choose).await??;
    }
    Ok(())
}

impl Candidate {
    /// By the request's head alone.
    fn test(&self, head: &Parts) -> Truth {
        let message = Message::request(RequestView::new(head, &self.target, None));
        self.route.condition_for(&head.method).map_or(Truth::True, |when| message.test(when))
    }
}

/// The lines about the head have held for all of them.
fn first_that_holds(candidates: &[Candidate], head: &Parts, content: &Content) -> Result<Arc<RouteState>, Problem> {
    let target = RouteTarget::default();
    let message = Message::request(RequestView { content: Some(content), ..RequestView::new(head, &target, None) });
    for Candidate { route, .. } in candidates {
        match route.condition_for(&head.method).map_or(Truth::True, |when| message.test_body(when)) {
            Truth::True => return Ok(route.clone()),
            Truth::False | Truth::Unparsed => {}
            Truth::Ambiguous => {
                return Err(
                    Code::RequestInvalid.because("The body has two different values where its route is chosen.")
                );
            }
            Truth::Unreadable if content.decoded() == Err(DecodeError::TooLarge) => {
                return Err(Code::RequestTooLarge.into());
            }
            Truth::Unreadable => {
                return Err(Code::RequestInvalid.because("The body cannot be decoded, so its route cannot be chosen."));
            }
        }
    }
    Err(Code::NoRoute.into())
}
