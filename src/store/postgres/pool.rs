//! Runs the store's statements, each in a transaction of its own, on sessions that have made sure of the schema.
//!
//! A session of our own is set up once and keeps its prepared statements. One that a pooler shares must be left as it
//! was found, so there each transaction brings its settings along and its statement has no name.

use std::{sync::Arc, time::Duration};

use futures_util::future::try_join3;
use tokio::time::timeout;
use tokio_postgres::{Client, Row, types::ToSql};

use super::{
    connector::{PostgresConnector, SessionError, SessionPurpose},
    parameter::TypedParameter,
    session::PostgresSession,
    sessions::PostgresSessions,
};
use crate::{
    config,
    store::{StoreError, sql::check_schema_version},
    telemetry::causes,
};

/// The advisory lock under which the schema is made: "oncegate" in ASCII.
const SCHEMA_LOCK: i64 = 0x6f6e_6365_6761_7465;
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED";

#[derive(Clone)]
pub struct PostgresPool {
    sessions: Arc<PostgresSessions>,
    timeout: Duration,
    /// Starts a transaction on a shared session.
    begin: Arc<str>,
}

impl PostgresPool {
    pub fn new(url: &config::PostgresUrl, settings: &config::StoreSettings, size: usize) -> PostgresPool {
        let timeout = *settings.timeout;
        let connector = PostgresConnector::new(url, settings.ca_file.as_ref(), SessionPurpose::Store, timeout);
        let begin = format!("{BEGIN}; {}", set_variables(timeout, true)).into();
        PostgresPool { sessions: PostgresSessions::new(connector, size), timeout, begin }
    }

    pub async fn query(&self, sql: &str, values: &[&dyn TypedParameter]) -> Result<Vec<Row>, StoreError> {
        let mut session = match timeout(self.timeout, self.session()).await {
            Ok(session) => session.map_err(|error| StoreError::not_written(causes(&*error)))?,
            Err(_) => return Err(StoreError::not_written("no connection was made within store.timeout")),
        };
        let error = match timeout(self.timeout, self.run(&mut session, sql, values)).await {
            Ok(Ok(_)) if session.has_local_commit() => StoreError::in_doubt("no synchronous standby has confirmed it"),
            Ok(Ok(rows)) => {
                self.sessions.give_back(session);
                return Ok(rows);
            }
            Ok(Err(error)) => StoreError::in_doubt(causes(&error)),
            Err(_) => StoreError::timed_out(),
        };
        // They lead to the same server, which may have been cut off or demoted.
        self.sessions.close_idle();
        Err(error)
    }

    /// Runs `schema` unless the table that has its version is there, and gives that version.
    pub async fn ensure_tables(&self, version_table: &str, schema: &str) -> Result<i64, StoreError> {
        let ensure = async {
            let session = self.session().await?;
            let version = ensure_tables(&session.client, &self.begin, version_table, schema).await?;
            self.sessions.give_back(session);
            Ok::<_, SessionError>(version)
        };
        let ensured = timeout(self.timeout, ensure).await.map_err(|_| StoreError::timed_out())?;
        ensured.map_err(|error| StoreError::not_written(causes(&*error)))
    }

    async fn session(&self) -> Result<PostgresSession, SessionError> {
        let session = self.sessions.take().await?;
        if session.is_new {
            if !session.is_shared {
                let isolation = "SET default_transaction_isolation = 'read committed'";
                session.client.batch_execute(&format!("{isolation}; {}", set_variables(self.timeout, false))).await?;
            }
            let schema = include_str!("schema.sql");
            check_schema_version(ensure_tables(&session.client, &self.begin, "oncegate_schema", schema).await?)?;
        }
        Ok(session)
    }

    async fn run(
        &self,
        PostgresSession { client, is_shared, statements, .. }: &mut PostgresSession,
        sql: &str,
        values: &[&dyn TypedParameter],
    ) -> Result<Vec<Row>, tokio_postgres::Error> {
        if *is_shared {
            let values: Vec<_> = values.iter().map(|&value| (value as &(dyn ToSql + Sync), value.sql_type())).collect();
            // The driver sends them in the order in which they are polled, so all three take one round trip.
            let (begin, commit) = (client.batch_execute(&self.begin), client.batch_execute("COMMIT"));
            return Ok(try_join3(begin, client.query_typed(sql, &values), commit).await?.1);
        }
        if !statements.contains_key(sql) {
            let types: Vec<_> = values.iter().map(|value| value.sql_type()).collect();
            statements.insert(sql.into(), client.prepare_typed(sql, &types).await?);
        }
        let values: Vec<_> = values.iter().map(|&value| value as &(dyn ToSql + Sync)).collect();
        client.query(&statements[sql], &values).await
    }
}

/// Whatever the database's defaults: a commit is durable or warns that it is not, what a vanished gateway began comes to
/// an end, and a plan made while the table was small still uses the indexes.
fn set_variables(timeout: Duration, is_local: bool) -> String {
    let (set, limit) = (if is_local { "SET LOCAL" } else { "SET" }, (timeout * 2).as_millis().min(i32::MAX as u128));
    format!(
        "SELECT set_config('synchronous_commit', 'on', {is_local})
         WHERE current_setting('synchronous_commit') IN ('off', 'local');
         {set} client_min_messages = warning;
         {set} statement_timeout = {limit}; {set} idle_in_transaction_session_timeout = {limit};
         {set} plan_cache_mode = force_generic_plan; {set} enable_seqscan = off; {set} enable_bitmapscan = off;
         {set} jit = off"
    )
}

async fn ensure_tables(client: &Client, begin: &str, version_table: &str, schema: &str) -> Result<i64, SessionError> {
    let exists = format!("SELECT 1 FROM pg_class WHERE relname = '{version_table}' AND pg_table_is_visible(oid)");
    if client.query_typed(&exists, &[]).await?.is_empty() {
        client.batch_execute(&format!("{begin}; SELECT pg_advisory_xact_lock({SCHEMA_LOCK})")).await?;
        if client.query_typed(&exists, &[]).await?.is_empty() {
            client.batch_execute(schema).await?;
        }
        client.batch_execute("COMMIT").await?;
    }
    let version = client.query_typed_one(&format!("SELECT version FROM {version_table}"), &[]).await?;
    Ok(version.try_get::<_, i32>(0)?.into())
}
