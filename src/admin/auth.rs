//! Who is calling: the bearer token that calls under `/v1` need, and what its owner may do.

use std::net::IpAddr;

use http::HeaderMap;
use parking_lot::Mutex;
use serde::Serialize;
use subtle::ConstantTimeEq;

use super::error::AdminError;
use crate::{
    config::{OperatorSettings, Role},
    operation::{ADMIN, Annotation, Digest, sha256},
};

/// `admin.token`, or the random one in its place. Hashes are compared, so that the time taken gives away neither a
/// token nor its length.
pub struct AdminToken(Mutex<Option<Digest>>);

#[derive(Clone, Serialize)]
pub struct Operator {
    pub name: String,
    pub role: Role,
    #[serde(skip)]
    pub address: IpAddr,
}

impl AdminToken {
    pub fn new(token: Option<&str>) -> AdminToken {
        AdminToken(Mutex::new(token.map(hash)))
    }

    pub fn set(&self, token: Option<&str>) {
        *self.0.lock() = token.map(hash);
    }

    pub fn authenticate(
        &self,
        headers: &HeaderMap,
        named: &[OperatorSettings],
        address: IpAddr,
    ) -> Result<Operator, AdminError> {
        let credentials = headers.get(http::header::AUTHORIZATION).and_then(|it| it.as_bytes().split_at_checked(7));
        let bearer = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"bearer "));
        let given = hash(bearer.ok_or(AdminError::Unauthorized)?.1);
        let admin = self.0.lock().map(|token| (token, ADMIN, Role::Operator));
        let mut known = admin.into_iter().chain(named.iter().map(|it| (hash(&*it.token), it.name.as_str(), it.role)));
        let (_, name, role) = known.find(|(token, ..)| token.ct_eq(&given).into()).ok_or(AdminError::Unauthorized)?;
        Ok(Operator { name: name.into(), role, address })
    }
}

impl Operator {
    /// For the calls that change something, or that show an answer.
    pub fn privileged(self) -> Result<Operator, AdminError> {
        if self.role == Role::Operator { Ok(self) } else { Err(AdminError::Forbidden) }
    }

    pub fn annotate(&self, note: Option<String>) -> Annotation {
        Annotation { by: Some(self.name.clone()).filter(|name| name != ADMIN), note }
    }
}

/// A secret that came from a file often ends in a newline, which no header can carry.
fn hash(token: impl AsRef<[u8]>) -> Digest {
    sha256(token.as_ref().trim_ascii())
}
