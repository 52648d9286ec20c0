//! The open database: its connections, and the files that they really have open.
//!
//! A connection goes on working on a file that has been deleted or replaced, although no restart and no other gateway
//! would see what it writes. So each use first checks that the path still leads to the same files.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, ErrorKind},
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
    time::Duration,
};

use parking_lot::Mutex;
use rusqlite::{Connection, OpenFlags, TransactionBehavior, ffi};
use rustix::{
    fs::{FallocateFlags, fallocate, fstatvfs},
    io::Errno,
};

const SCHEMA_VERSION: i64 = 1;
const GROWTH_STEP: u64 = 64 << 10;

pub const CONNECTIONS: usize = 4;

type OpenResult<T> = Result<T, Box<dyn std::error::Error>>;

pub struct OpenDatabase {
    pub connections: Vec<Mutex<Connection>>,
    /// Closing a descriptor releases all of the process's locks on its file, so this comes after the connections.
    descriptor: File,
    main: FileIdentity,
    /// The write-ahead log and its index.
    side_files: Vec<FileIdentity>,
}

struct FileIdentity {
    path: PathBuf,
    device_and_inode: (u64, u64),
}

impl OpenDatabase {
    pub fn open(path: &Path, timeout: Duration) -> OpenResult<OpenDatabase> {
        // Two connections that switch a new file to WAL together do not wait for each other: one fails.
        static OPENING: Mutex<()> = Mutex::new(());
        let _alone = OPENING.lock();

        // Answers are private. SQLite gives its side files the same mode.
        let opened = OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).open(path);
        let descriptor = opened.map_err(|error| format!("unable to open database file: {error}"))?;
        let main = FileIdentity::new(path.into(), &descriptor.metadata()?);
        let connections =
            (0..CONNECTIONS).map(|_| connect(path, timeout).map(Mutex::new)).collect::<OpenResult<_>>()?;
        let target = fs::canonicalize(path)?;
        let side_file = |suffix| {
            let mut path = target.clone();
            path.as_mut_os_string().push(suffix);
            fs::metadata(&path).ok().map(|metadata| FileIdentity::new(path, &metadata))
        };
        let side_files = ["-wal", "-shm"].into_iter().filter_map(side_file).collect();
        Ok(OpenDatabase { connections, descriptor, main, side_files })
    }

    pub fn is_in_place(&self) -> bool {
        self.main.is_in_place() && self.side_files.iter().all(FileIdentity::is_in_place)
    }

    /// For a database that is no longer in place. Its log is saved into it, in case it was only moved, and is then
    /// removed, since SQLite would apply it to whichever file has the name now.
    pub fn abandon(self) -> io::Result<()> {
        let Some(folder) = self.side_files.first().and_then(|file| file.path.parent()) else { return Ok(()) };
        // Another gateway may be doing the same, and must not have its new files removed.
        let folder = File::open(folder)?;
        folder.lock()?;
        _ = self.connections[0].lock().execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
        self.side_files.iter().filter(|file| file.is_in_place()).try_for_each(|file| fs::remove_file(&file.path))
    }

    /// `None` if the file system does not say.
    pub fn free_on_disk(&self) -> Option<u64> {
        let disk = fstatvfs(&self.descriptor).ok().filter(|disk| disk.f_blocks > 0)?;
        Some(disk.f_bavail.saturating_mul(disk.f_frsize))
    }

    pub fn log_length(&self) -> u64 {
        self.side_files.first().and_then(|log| fs::metadata(&log.path).ok()).map_or(0, |log| log.len())
    }

    /// Call before a commit, to claim the disk space that its checkpoint will need. A log that cannot be checkpointed
    /// fills up for good, and then not even expired records can be deleted.
    pub fn reserve_space(&self, connection: &Connection) -> rusqlite::Result<()> {
        let needed = number(connection, "PRAGMA page_count")? * number(connection, "PRAGMA page_size")?;
        let Some(length) = self.descriptor.metadata().ok().map(|it| it.len()).filter(|length| *length < needed) else {
            return Ok(());
        };
        let more = needed.next_multiple_of(GROWTH_STEP) - length;
        match fallocate(&self.descriptor, FallocateFlags::empty(), length, more) {
            Err(full @ (Errno::NOSPC | Errno::DQUOT | Errno::FBIG)) => Err(rusqlite::Error::SqliteFailure(
                ffi::Error::new(ffi::SQLITE_FULL),
                Some(format!("the database cannot grow until records expire or the disk has room: {full}")),
            )),
            // Not every file system can reserve space.
            _ => Ok(()),
        }
    }
}

impl FileIdentity {
    fn new(path: PathBuf, metadata: &fs::Metadata) -> FileIdentity {
        FileIdentity { path, device_and_inode: (metadata.dev(), metadata.ino()) }
    }

    /// A path that cannot be examined is no evidence that it has changed.
    fn is_in_place(&self) -> bool {
        match fs::metadata(&self.path) {
            Ok(metadata) => (metadata.dev(), metadata.ino()) == self.device_and_inode,
            Err(error) => error.kind() != ErrorKind::NotFound,
        }
    }
}

/// The one value that a query gives.
pub fn number(connection: &Connection, query: &str) -> rusqlite::Result<u64> {
    connection.prepare_cached(query)?.query_row([], |row| row.get(0)).map(i64::unsigned_abs)
}

fn connect(path: &Path, timeout: Duration) -> OpenResult<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(timeout.min(Duration::from_secs(3600)))?;
    connection.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
         PRAGMA cache_size = -8192; PRAGMA wal_autocheckpoint = 4000; PRAGMA journal_size_limit = 67108864;",
    )?;
    let version = |connection: &Connection| connection.pragma_query_value(None, "user_version", |row| row.get(0));
    if version(&connection)? == 0 {
        let creation = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if version(&creation)? == 0 {
            creation.execute_batch(include_str!("schema.sql"))?;
        }
        creation.commit()?;
    }
    match version(&connection)? {
        SCHEMA_VERSION => Ok(connection),
        other => Err(format!("the file has schema version {other}, which this release does not know").into()),
    }
}
