//! Outgoing HTTP: whether there is capacity for a request, whether it was sent, and what came back.

mod admission;
mod auth;
mod auth_cache;
mod backend;
mod connection;
mod dial;
mod fetch;
mod jwks;
mod pool;
mod send;
mod stream;

pub use self::{
    admission::{AttemptKind, UpstreamPermit, UpstreamStatus},
    auth::{AuthClient, AuthError},
    backend::{NotConnected, Upstream},
    dial::{Connector, Tcp},
    fetch::fetch,
    jwks::{JwksUnavailable, JwtVerifier},
    pool::Pool,
    send::{Delivery, PendingAnswer, PooledConnection},
};
