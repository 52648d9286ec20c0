//! The text of the statements that read and write records.
//!
//! Values are written into the text, since prepared statements would each take a round trip. They are only ever
//! numbers, hex or base64, so none can be read as SQL.

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::{
    operation::Id,
    store::{Entry, Write, sql::SqlValue, version_of},
};

/// It does not depend on the session's time zone.
pub const NOW: &str = "(timestampdiff(MICROSECOND, '1970-01-01', utc_timestamp(6)) DIV 1000)";
/// By its primary key, so that rows are locked in the order of their ids even while the table is small.
pub const RECORDS_BY_ID: &str = "oncegate_records FORCE INDEX (PRIMARY)";
const COLUMNS: &str = "id, version, replaces, expires_at, lease_until, unknown_since, due_at, deliver_at, bytes";
const QUEUE_COLUMNS: &str = "id, queue, ready_at, open_at, undelivered_at, extra_units";

/// The statements after it use `@now`, so that they agree on what has expired.
pub fn read_clock() -> String {
    format!("SET @now = {NOW}")
}

/// Gives the id of each live record that meets the condition, and its bytes unless there are too many.
pub fn select_live(condition: &str, max_size: i32) -> String {
    format!(
        "SELECT id, IF(size <= {max_size}, bytes, NULL) FROM {RECORDS_BY_ID} WHERE {condition} AND expires_at > @now"
    )
}

/// The primary key decides each claim. A row that is there is replaced only if it has expired.
///
/// Each assignment sees those before it, so the first makes a row with the expected version expire, and the last sets
/// the new expiry.
pub fn upsert(writes: &[&Write]) -> String {
    let rows = list(writes, |write| format!("({})", row(&write.entry, write.expected.map(|it| it.0 as i64))));
    let columns =
        ["version", "replaces", "lease_until", "unknown_since", "due_at", "deliver_at", "bytes", "expires_at"];
    let assignments = list(&columns, |column| format!("{column} = IF(expires_at <= @now, VALUES({column}), {column})"));
    format!(
        "INSERT INTO oncegate_records ({COLUMNS}) VALUES {rows}
         ON DUPLICATE KEY UPDATE expires_at = IF(version = VALUES(replaces), 0, expires_at), {assignments}"
    )
}

/// Applies a write's attachments and its relisting if this transaction stored its entry. The expiry tells that from an
/// earlier try's work, whose event may since have been delivered.
pub fn side_effects(Write { entry, attachments, relisting, .. }: &Write) -> Vec<String> {
    if attachments.is_empty() && relisting.is_none() {
        return Vec::new();
    }
    let (own_id, version, ttl) = (id(entry.id), version(entry), entry.ttl_ms());
    let mut all = vec![format!(
        "SET @stored = EXISTS (
             SELECT 1 FROM oncegate_records WHERE id = {own_id} AND version = {version} AND expires_at = @now + {ttl}
         )"
    )];
    all.extend(attachments.iter().map(|attachment| match attachment.ttl.is_zero() {
        true => delete_if_stored("oncegate_records", attachment.id),
        false => upsert_if_stored("oncegate_records", COLUMNS, &row(attachment, None)),
    }));
    all.extend(relisting.iter().map(|relisting| match relisting.new {
        Some(new) => {
            let row = format!("{own_id}, {}", list(&new.columns(), nullable));
            upsert_if_stored("oncegate_queue_lists", QUEUE_COLUMNS, &row)
        }
        None => delete_if_stored("oncegate_queue_lists", entry.id),
    }));
    all
}

fn upsert_if_stored(table: &str, columns: &str, row: &str) -> String {
    let assignments = list(&Vec::from_iter(columns.split(", ").skip(1)), |it| format!("{it} = VALUES({it})"));
    format!(
        "INSERT INTO {table} ({columns}) SELECT {row} FROM DUAL WHERE @stored ON DUPLICATE KEY UPDATE {assignments}"
    )
}

fn delete_if_stored(table: &str, row: Id) -> String {
    format!("DELETE FROM {table} WHERE id = {} AND @stored", id(row))
}

pub fn is_among(ids: &[Id]) -> String {
    format!("id IN ({})", list(ids, |it| id(*it)))
}

/// Holds for a row that has a write's id, but not its version.
pub fn differs_from_any(writes: &[Write]) -> String {
    let differs = |Write { entry, .. }: &Write| format!("id = {} AND version <> {}", id(entry.id), version(entry));
    format!("({})", Vec::from_iter(writes.iter().map(differs)).join(" OR "))
}

pub fn literal(value: SqlValue) -> String {
    match value {
        SqlValue::Number(number) => number.to_string(),
        SqlValue::Bytes(bytes) => format!("X'{}'", hex::encode(bytes)),
    }
}

pub fn version(entry: &Entry) -> i64 {
    version_of(&entry.bytes).map_or(0, |version| version.0 as i64)
}

/// In the order of `COLUMNS`. Base64 fits half as much again into `max_allowed_packet` as hex does.
fn row(entry: &Entry, replaces: Option<i64>) -> String {
    let (times, bytes) = (list(&entry.listing.columns(), nullable), BASE64_STANDARD.encode(&entry.bytes));
    let (id, version, replaces, ttl) = (id(entry.id), version(entry), nullable(&replaces), entry.ttl_ms());
    format!("{id}, {version}, {replaces}, @now + {ttl}, {times}, from_base64('{bytes}')")
}

fn id(id: Id) -> String {
    literal(SqlValue::Bytes(&id.0))
}

fn nullable(number: &Option<i64>) -> String {
    number.map_or("NULL".into(), |number| number.to_string())
}

fn list<T>(items: &[T], text: impl Fn(&T) -> String) -> String {
    items.iter().map(text).collect::<Vec<_>>().join(", ")
}
