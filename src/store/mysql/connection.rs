//! One connection to MySQL: logging in, setting up the session, and making sure of the schema.

use std::{panic::AssertUnwindSafe, time::Duration};

use futures_util::FutureExt;
use mysql_async::{Conn, DriverError, Error, Row, prelude::Queryable};

use crate::{config::MySqlOptions, store::sql::check_schema_version, telemetry::causes};

/// The server ends a session that is idle for this long, and with it any transaction that a failure left open.
pub const MAX_IDLE: Duration = Duration::from_secs(30);

const NO_SUCH_TABLE: u16 = 1146;
const DEADLOCK: u16 = 1213;
const MAX_DEADLOCKS: usize = 3;

/// A server that is `read_only` still takes writes from a privileged user. On one, this fails with `TOO_MANY_ROWS`, which
/// stops the statements after it. MariaDB 12 has words for the variable's values.
const REQUIRE_WRITABLE: &str = "SET @writable =
    (SELECT 1 UNION ALL SELECT 0 FROM DUAL WHERE CAST(@@global.read_only AS BINARY) NOT IN ('0', 'OFF'))";
const TOO_MANY_ROWS: u16 = 1242;

pub async fn connect_to_mysql(options: &MySqlOptions) -> Result<Conn, String> {
    let connect = async {
        match (Conn::new(options.first.clone()).await, &options.without_tls) {
            (Err(Error::Driver(DriverError::NoClientSslFlagFromServer)), Some(plain)) => Conn::new(plain.clone()).await,
            (connection, _) => connection,
        }
    };
    // The library panics where the server asks for a way to log in that it was built without.
    match AssertUnwindSafe(connect).catch_unwind().await {
        Ok(connection) => connection.map_err(describe_connect_error),
        Err(_) => Err("the login failed; the user must have caching_sha2_password or mysql_native_password".into()),
    }
}

/// The library takes no verifier of ours, so it cannot be made to trust a server's certificate that is marked as a CA.
fn describe_connect_error(error: Error) -> String {
    match describe_mysql_error(error) {
        cause if cause.contains("CaUsedAsEndEntity") => "the server's certificate is marked as a CA, which the MySQL \
            driver refuses even if it is in store.ca_file: issue it again with basicConstraints=critical,CA:FALSE"
            .into(),
        cause => cause,
    }
}

/// Without the library's wrappers, which repeat themselves.
pub fn describe_mysql_error(error: Error) -> String {
    let mut cause: &dyn std::error::Error = &error;
    while let Some(source) = cause.source() {
        cause = source;
    }
    causes(cause)
}

pub async fn open_session(options: &MySqlOptions, timeout: Duration) -> Result<Conn, String> {
    let mut connection = connect_to_mysql(options).await?;
    let version = prepare(&mut connection, timeout).await.map_err(describe_mysql_error)?;
    check_schema_version(version).map(|()| connection)
}

/// Gives the schema's version.
async fn prepare(connection: &mut Conn, timeout: Duration) -> Result<i64, Error> {
    // Whatever the server's defaults: no gap locks, nothing cut short or changed to fit, and a wait that was given up
    // on ends. MariaDB would also turn a long list of ids into a join, which does not lock them in order.
    let (wait, idle) = (timeout.as_secs().clamp(1, 3600) * 2, MAX_IDLE.as_secs());
    let settings = format!(
        "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED;
         SET SESSION autocommit = 1, completion_type = NO_CHAIN, sql_select_limit = {},
             sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', innodb_lock_wait_timeout = {wait},
             lock_wait_timeout = {wait}, net_write_timeout = {wait}, wait_timeout = {idle}
             /*M! , in_predicate_conversion_threshold = 0 */",
        u64::MAX
    );
    connection.query_drop(settings).await?;

    if let Some(version) = schema_version(connection).await? {
        return Ok(version);
    }
    connection.query_drop(include_str!("schema.sql")).await?;
    Ok(schema_version(connection).await?.unwrap_or_default())
}

async fn schema_version(connection: &mut Conn) -> Result<Option<i64>, Error> {
    match connection.query_first::<Row, _>("SELECT max(version) FROM oncegate_schema").await {
        Err(Error::Server(error)) if error.code == NO_SUCH_TABLE => Ok(None),
        row => Ok(row?.and_then(|row| row.get_opt(0)?.ok())),
    }
}

/// Sends the statements in one message, and gives each one's rows. They hold one transaction at most, so after a
/// deadlock, which undoes it, they can all be sent again.
pub async fn run_together(connection: &mut Conn, statements: &[String]) -> Result<Vec<Vec<Row>>, Error> {
    let writes = statements.iter().any(|it| ["INSERT", "UPDATE", "DELETE"].iter().any(|verb| it.starts_with(verb)));
    let all =
        Vec::from_iter(writes.then_some(REQUIRE_WRITABLE).into_iter().chain(statements.iter().map(String::as_str)));
    let (text, mut deadlocks) = (all.join(";\n"), 0);
    loop {
        match results(connection, &text, all.len()).await {
            Err(Error::Server(error)) if error.code == DEADLOCK && deadlocks < MAX_DEADLOCKS => deadlocks += 1,
            Err(Error::Server(error)) if error.code == TOO_MANY_ROWS => {
                return Err(Error::Other("the server is read-only".into()));
            }
            results => return results.map(|mut results| results.split_off(writes.into())),
        }
    }
}

async fn results(connection: &mut Conn, text: &str, count: usize) -> Result<Vec<Vec<Row>>, Error> {
    let (mut reply, mut results) = (connection.query_iter(text).await?, Vec::with_capacity(count));
    for _ in 0..count {
        results.push(reply.collect().await?);
    }
    Ok(results)
}
