//! Opens a session with the right one of a URL's hosts.

use std::{
    error::Error,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use tokio::time::timeout;
use tokio_postgres::{
    Config,
    config::{LoadBalanceHosts, SslMode, TargetSessionAttrs},
    error::SqlState,
    tls::MakeTlsConnect,
};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{
    cancel::CancelRequest,
    hosts::PostgresHost,
    session::{ConnectionSlot, PostgresSession},
    socket::{PostgresAddress, PostgresSocket},
};
use crate::{
    config::{File, PostgresUrl},
    telemetry::causes,
};

/// Passing over a host that is only slow would be worse than waiting for it.
const MIN_CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// Where there is another host to try, however patient the caller is.
const MAX_CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
/// For the store, whose statements need `AS MATERIALIZED` and `plan_cache_mode`.
const OLDEST_VERSION: i32 = 12;
const DESCRIBE: &str = "SELECT pg_backend_pid(), pg_is_in_recovery(), current_setting('transaction_read_only') = 'on',
    current_setting('server_version_num')::int / 10000";

pub type SessionError = Box<dyn Error + Send + Sync>;

#[derive(Clone, Copy)]
pub enum SessionPurpose {
    Store,
    /// It needs the primary, since a standby may lack the row. But its role may well be one that cannot write.
    Probe,
}

pub struct PostgresConnector {
    url: Config,
    purpose: SessionPurpose,
    hosts: Result<Vec<PostgresHost>, String>,
    has_choice: bool,
    /// The host that was last reached. Starting there saves waiting again for one that has failed.
    current: AtomicUsize,
    tls: MakeRustlsConnect,
    attempts: (SslMode, Option<SslMode>),
    /// For each address.
    timeout: Duration,
}

impl PostgresConnector {
    /// `patience` is how long its callers wait.
    pub fn new(
        url: &PostgresUrl,
        ca_file: Option<&File>,
        purpose: SessionPurpose,
        patience: Duration,
    ) -> PostgresConnector {
        let hosts = PostgresHost::all_in(&url.driver);
        let has_choice = hosts.as_ref().is_ok_and(|hosts| hosts.len() > 1);
        let name = match purpose {
            SessionPurpose::Store => "oncegate",
            SessionPurpose::Probe => "oncegate probe",
        };
        let timeout = patience.clamp(MIN_CONNECT_TIMEOUT, if has_choice { MAX_CONNECT_TIMEOUT } else { Duration::MAX });
        let mut driver = url.driver.clone();
        driver.application_name(url.driver.get_application_name().unwrap_or(name));
        PostgresConnector {
            purpose,
            hosts,
            has_choice,
            current: AtomicUsize::new(0),
            tls: MakeRustlsConnect::new((*url.tls.client(ca_file)).clone()),
            attempts: url.tls.attempts(),
            timeout: *driver.get_connect_timeout().unwrap_or(&timeout),
            url: driver,
        }
    }

    /// The error tells what was wrong with each host.
    pub(super) async fn connect(&self, slot: &ConnectionSlot) -> Result<PostgresSession, String> {
        let hosts = self.hosts.as_ref()?;
        let mut order: Vec<_> = hosts.iter().enumerate().collect();
        order.rotate_left(self.current.load(Relaxed));
        let mut failures = Vec::new();
        for (position, host) in self.balanced(order) {
            match self.connect_to(host, slot).await {
                Ok(session) => {
                    self.current.store(position, Relaxed);
                    return Ok(session);
                }
                Err(cause) => failures.push(format!("{host}: {cause}")),
            }
        }
        Err(failures.join("; "))
    }

    async fn connect_to(&self, host: &PostgresHost, slot: &ConnectionSlot) -> Result<PostgresSession, String> {
        let addresses = self.in_time(async { Ok(host.addresses().await?) }).await?;
        let mut failures = Vec::new();
        for address in self.balanced(addresses) {
            match self.in_time(async { self.vet(self.log_in(host, address, slot).await?).await }).await {
                Ok(session) => return Ok(session),
                Err(cause) => failures.push(cause),
            }
        }
        failures.dedup();
        Err(failures.join(", and "))
    }

    /// Gives the process id that the server announced, too.
    async fn log_in(
        &self,
        host: &PostgresHost,
        address: PostgresAddress,
        slot: &ConnectionSlot,
    ) -> Result<(PostgresSession, i32), SessionError> {
        let attempt = |mode, socket| {
            let (mut url, mut tls) = (self.url.clone(), self.tls.clone());
            let Ok(tls) = MakeTlsConnect::<PostgresSocket>::make_tls_connect(&mut tls, host.name().unwrap_or_default());
            async move { url.ssl_mode(mode).connect_raw(socket, tls).await }
        };
        let (first, second) = match address {
            PostgresAddress::Tcp(_) => self.attempts,
            PostgresAddress::Unix(_) => (SslMode::Disable, None),
        };
        let (client, connection) = match (attempt(first, address.open_as(&self.url).await?).await, second) {
            (Err(refusal), Some(second)) if may_concern_tls(&refusal) => {
                attempt(second, address.open_as(&self.url).await?).await.map_err(|error| both(&refusal, &error))?
            }
            (connected, _) => connected?,
        };
        let cancel = CancelRequest::of(&client, address).await?;
        let process_id = cancel.process_id();
        Ok((PostgresSession::start(client, connection, cancel, slot.clone()), process_id))
    }

    /// Refuses a server of the wrong kind, and finds out whether a pooler stands before it.
    async fn vet(&self, (mut session, announced_id): (PostgresSession, i32)) -> Result<PostgresSession, SessionError> {
        let row = session.client.query_typed_one(DESCRIBE, &[]).await?;
        let (process_id, is_standby, is_read_only): (i32, bool, bool) =
            (row.try_get(0)?, row.try_get(1)?, row.try_get(2)?);
        session.is_shared = process_id != announced_id;
        let version: i32 = row.try_get(3)?;
        if version < OLDEST_VERSION && matches!(self.purpose, SessionPurpose::Store) {
            return Err(format!("it is PostgreSQL {version}, and {OLDEST_VERSION} or later is needed").into());
        }

        match (self.url.get_target_session_attrs(), self.purpose) {
            (TargetSessionAttrs::ReadOnly, _) if is_read_only => Ok(session),
            (TargetSessionAttrs::ReadOnly, _) => Err("it takes writes, which target_session_attrs rules out".into()),
            (TargetSessionAttrs::Any, _) if !self.has_choice => Ok(session),
            _ if is_standby => Err("it is a read-only standby".into()),
            (TargetSessionAttrs::Any, SessionPurpose::Probe) => Ok(session),
            _ if is_read_only => Err("it is read-only".into()),
            _ => Ok(session),
        }
    }

    async fn in_time<T>(&self, step: impl Future<Output = Result<T, SessionError>>) -> Result<T, String> {
        let done = timeout(self.timeout, step).await.map_err(|_| format!("no answer within {:?}", self.timeout))?;
        done.map_err(|error| causes(&*error))
    }

    fn balanced<T>(&self, mut choices: Vec<T>) -> Vec<T> {
        if self.url.get_load_balance_hosts() == LoadBalanceHosts::Random {
            fastrand::shuffle(&mut choices);
        }
        choices
    }
}

/// A failed handshake has no code. The codes are how `pg_hba.conf` and PgBouncer refuse a way of connecting.
fn may_concern_tls(error: &tokio_postgres::Error) -> bool {
    const REFUSALS: [SqlState; 2] = [SqlState::INVALID_AUTHORIZATION_SPECIFICATION, SqlState::PROTOCOL_VIOLATION];
    error.code().is_none_or(|code| REFUSALS.contains(code))
}

fn both(first: &tokio_postgres::Error, second: &tokio_postgres::Error) -> String {
    let (first, second) = (causes(first), causes(second));
    if first == second { first } else { format!("{first}, and then {second}") }
}
