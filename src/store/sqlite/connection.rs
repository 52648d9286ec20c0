//! One connection to the file: opened when first needed, and used off the async threads.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use parking_lot::{MappedRwLockReadGuard, RwLock, RwLockReadGuard, RwLockWriteGuard};
use rusqlite::{Connection, ErrorCode, TransactionBehavior, ffi};
use tokio::sync::Mutex;

use super::{
    clock::{self, Reading},
    file::{CONNECTIONS, OpenDatabase},
};
use crate::{operation::Timestamp, store::StoreError};

#[derive(Clone)]
pub struct SqliteConnection {
    database: Arc<LazyDatabase>,
    number: usize,
    /// Callers wait here, and not on a thread each.
    turn: Arc<Mutex<()>>,
}

/// The connections to one file share state inside SQLite, so they are opened and closed together.
struct LazyDatabase {
    path: PathBuf,
    timeout: Duration,
    open: RwLock<Option<OpenDatabase>>,
}

impl SqliteConnection {
    pub fn all(path: &Path, timeout: Duration) -> [SqliteConnection; CONNECTIONS] {
        let database = Arc::new(LazyDatabase { path: path.into(), timeout, open: RwLock::default() });
        std::array::from_fn(|number| SqliteConnection { database: database.clone(), number, turn: Arc::default() })
    }

    /// Runs `work` with the time, which for a file that only one machine shares is that machine's.
    pub async fn run<T: Send + 'static>(
        self,
        work: impl FnOnce(&mut Connection, Timestamp) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        self.with_database(|_, connection, time| work(connection, time.now)).await
    }

    /// Runs `work` as one transaction that may make the database grow.
    pub async fn commit<T: Send + 'static>(
        self,
        work: impl Fn(&OpenDatabase, &Connection, Reading) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let commit = move |database: &OpenDatabase, connection: &mut Connection, time| {
            reusing_the_log(connection, |connection| {
                let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
                let done = work(database, &transaction, time)?;
                database.reserve_space(&transaction)?;
                transaction.commit().map(|()| done)
            })
        };
        self.with_database(commit).await
    }

    async fn with_database<T: Send + 'static>(
        self,
        work: impl FnOnce(&OpenDatabase, &mut Connection, Reading) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let turn = self.turn.clone().lock_owned().await;
        let blocking = tokio::task::spawn_blocking(move || {
            let (database, _turn) = (self.database.get()?, turn);
            let mut connection = database.connections[self.number].lock();
            work(&database, &mut connection, clock::read()).map_err(|error| {
                let never_landed = error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) || lacks_room(&error);
                StoreError { may_have_landed: !never_landed, ..StoreError::in_doubt(error.to_string()) }
            })
        });
        blocking.await.map_err(|error| StoreError::in_doubt(error.to_string()))?
    }
}

impl LazyDatabase {
    /// The database that the path leads to now.
    fn get(&self) -> Result<MappedRwLockReadGuard<'_, OpenDatabase>, StoreError> {
        if let Ok(database) =
            RwLockReadGuard::try_map(self.open.read(), |open| open.as_ref().filter(|open| open.is_in_place()))
        {
            return Ok(database);
        }
        let mut open = self.open.write();
        if let Some(gone) = open.take_if(|open| !open.is_in_place()) {
            tracing::warn!(path = %self.path.display(), "the SQLite file was deleted or replaced, and is opened again");
            gone.abandon().map_err(|cause| StoreError::not_written(cause.to_string()))?;
        }
        if open.is_none() {
            let opened = OpenDatabase::open(&self.path, self.timeout);
            *open = Some(opened.map_err(|cause| StoreError::not_written(cause.to_string()))?);
        }
        Ok(RwLockReadGuard::map(RwLockWriteGuard::downgrade(open), |open| open.as_ref().expect("it was just opened")))
    }
}

/// A log that cannot grow is checkpointed, so that a second try writes over the space that it already has.
pub fn reusing_the_log<T>(
    connection: &mut Connection,
    write: impl Fn(&mut Connection) -> rusqlite::Result<T>,
) -> rusqlite::Result<T> {
    match write(connection) {
        Err(error) if lacks_room(&error) => {
            connection.execute_batch("PRAGMA wal_checkpoint(RESTART)")?;
            write(connection)
        }
        done => done,
    }
}

/// SQLite reports a quota or a limit on a file's size as a failed write. Either way the commit was not written whole.
pub fn lacks_room(error: &rusqlite::Error) -> bool {
    error
        .sqlite_error()
        .is_some_and(|error| matches!(error.extended_code.get(), ffi::SQLITE_FULL | ffi::SQLITE_IOERR_WRITE))
}
