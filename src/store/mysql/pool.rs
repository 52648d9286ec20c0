//! A bounded number of connections to MySQL.
//!
//! Closing a connection does not stop its statement, and a commit that waits for a replica or for a disk has no time
//! limit. So a call that was given up on keeps its place in the pool for as long as the server is at work on it.

use std::{sync::Arc, time::Duration};

use mysql_async::{Conn, Row, prelude::Queryable};
use parking_lot::Mutex;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, sleep, timeout},
};

use super::connection::{MAX_IDLE, connect_to_mysql, describe_mysql_error, open_session, run_together};
use crate::{
    config::{MySqlOptions, MySqlUrl, StoreSettings},
    store::StoreError,
};

/// Only using a connection shows that the server has closed it, so one that was idle for longer is pinged first.
const PING_AFTER: Duration = Duration::from_millis(500);
const CHECK_EVERY: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct MySqlPool {
    options: MySqlOptions,
    timeout: Duration,
    places: Arc<Semaphore>,
    /// For the one connection that asks what has become of an overdue call.
    spare_place: Arc<Semaphore>,
    /// With when each was last used, the latest last.
    idle: Arc<Mutex<Vec<(Conn, Instant)>>>,
}

impl MySqlPool {
    pub fn new(url: &MySqlUrl, settings: &StoreSettings, size: usize) -> MySqlPool {
        MySqlPool {
            options: url.options(settings.ca_file.as_ref()),
            timeout: *settings.timeout,
            places: Semaphore::new(size).into(),
            spare_place: Semaphore::new(1).into(),
            idle: Arc::default(),
        }
    }

    /// Runs the statements in one round trip, and gives each one's rows.
    pub(super) async fn run(&self, statements: Vec<String>) -> Result<Vec<Vec<Row>>, StoreError> {
        let (connection, place) = match timeout(self.timeout, self.acquire()).await {
            Ok(acquired) => acquired.map_err(StoreError::not_written)?,
            Err(_) => return Err(StoreError::not_written("no connection was free or made within store.timeout")),
        };
        let call = tokio::spawn(self.clone().see_through(connection, statements, place));
        timeout(self.timeout, call).await.map_err(|_| StoreError::timed_out())?.map_err(|_| unreadable())?
    }

    async fn acquire(&self) -> Result<(Conn, OwnedSemaphorePermit), String> {
        let place = self.places.clone().acquire_owned().await.map_err(|error| error.to_string())?;
        let latest = self.idle.lock().pop();
        if let Some((mut connection, used_at)) = latest {
            let idle_for = used_at.elapsed();
            if idle_for < PING_AFTER || idle_for < MAX_IDLE / 2 && self.answers_a_ping(&mut connection).await {
                return Ok((connection, place));
            }
            self.idle.lock().clear();
        }
        Ok((open_session(&self.options, self.timeout).await?, place))
    }

    /// It leaves time to make another connection.
    async fn answers_a_ping(&self, connection: &mut Conn) -> bool {
        matches!(timeout(self.timeout / 2, connection.ping()).await, Ok(Ok(())))
    }

    async fn see_through(
        self,
        mut connection: Conn,
        statements: Vec<String>,
        _place: OwnedSemaphorePermit,
    ) -> Result<Vec<Vec<Row>>, StoreError> {
        let session = connection.id();
        let results = tokio::select! {
            results = run_together(&mut connection, &statements) => results.map_err(describe_mysql_error),
            () = self.until_lost(session) => return Err(StoreError::timed_out()),
        };
        match results {
            Ok(_) => self.idle.lock().push((connection, Instant::now())),
            // The others may be as dead, or lead to a primary that has been demoted.
            Err(_) => self.idle.lock().clear(),
        }
        results.map_err(StoreError::in_doubt)
    }

    /// Ends once the call is overdue and the server says that it is not running it, as after a failover.
    async fn until_lost(&self, session: u32) {
        sleep(self.timeout).await;
        loop {
            sleep(CHECK_EVERY).await;
            let _place = self.spare_place.acquire().await;
            if timeout(self.timeout, self.is_running(session)).await == Ok(Ok(false)) {
                return;
            }
        }
    }

    /// Any user may see its own sessions.
    async fn is_running(&self, session: u32) -> Result<bool, String> {
        let query = format!(
            "SELECT 1 FROM information_schema.processlist
             WHERE id = {session} AND id <> connection_id() AND db = database() AND command <> 'Sleep'"
        );
        let mut connection = connect_to_mysql(&self.options).await?;
        let found = connection.query_first::<Row, _>(query).await;
        _ = connection.disconnect().await;
        Ok(matches!(found, Ok(Some(_))))
    }
}

pub(super) fn unreadable() -> StoreError {
    StoreError::in_doubt("its reply could not be read")
}
