use std::{os::unix::fs::PermissionsExt, path::PathBuf};

use rusqlite::Connection;
use tempfile::TempDir;

use super::{
    indexes,
    probe::{Probe, bytes, claim, id, impatient, settings},
    queues,
    servers::eventually,
};
use crate::store::Swap;

fn file() -> (TempDir, PathBuf, String) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("store.db");
    let url = format!("sqlite:{}", path.display());
    (folder, path, url)
}

#[test]
fn purging_goes_in_batches_and_spares_the_living() {
    let (_folder, path, url) = file();
    let rows = || Connection::open(&path)?.query_row("SELECT count(*) FROM records", [], |row| row.get::<_, u32>(0));
    indexes::purging_goes_in_batches_and_spares_the_living(&Probe::open(settings(&url)), || rows().unwrap() as usize);
}

#[test]
fn only_its_owner_may_read_the_files() {
    let (folder, _, url) = file();
    let store = Probe::open(settings(&url));
    store.put(claim(1, 10));
    let modes = folder.path().read_dir().unwrap().map(|file| file.unwrap().metadata().unwrap().permissions().mode());
    assert_eq!(modes.map(|mode| mode & 0o777).collect::<Vec<_>>(), [0o600; 3]);
}

#[test]
fn a_locked_file_still_replays_and_admits_nothing() {
    let (_folder, path, url) = file();
    let store = Probe::open(impatient(&url));
    store.put(claim(1, 10));
    let other = Connection::open(path).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert_eq!(store.swap(&claim(1, 11)), Swap::Found(bytes(10)));
    assert!(!store.try_swap(&claim(2, 20)).unwrap_err().may_have_landed);
    drop(other);
    store.put(claim(2, 21));
}

#[test]
fn a_missing_folder_is_an_error_until_it_is_there() {
    let (folder, _, url) = file();
    std::fs::remove_dir(&folder).unwrap();
    let store = Probe::open(settings(&url));
    assert!(store.try_swap(&claim(1, 10)).unwrap_err().cause.contains("No such file or directory"));
    std::fs::create_dir(&folder).unwrap();
    eventually(|| store.try_swap(&claim(1, 10)));
}

#[test]
fn a_file_that_is_no_database_is_left_as_it_is() {
    let (_folder, path, url) = file();
    let text = "somebody's notes\n".repeat(100);
    std::fs::write(&path, &text).unwrap();
    assert!(Probe::open(settings(&url)).try_swap(&claim(1, 10)).unwrap_err().cause.contains("not a database"));
    assert_eq!(std::fs::read_to_string(path).unwrap(), text);
}

#[test]
fn a_newer_schema_is_refused() {
    let (_folder, path, url) = file();
    Connection::open(path).unwrap().pragma_update(None, "user_version", 2).unwrap();
    let error = Probe::open(settings(&url)).try_swap(&claim(1, 10)).unwrap_err();
    assert!(error.cause.contains("schema version 2") && !error.may_have_landed, "{error}");
}

#[test]
fn a_value_of_the_wrong_type_is_found_and_not_replaced() {
    let (_folder, path, url) = file();
    let store = Probe::open(settings(&url));
    let running = store.put(claim(1, 10));
    Connection::open(path).unwrap().execute("UPDATE records SET bytes = 7", []).unwrap();
    assert_eq!([store.swap(&claim(1, 11)), store.swap(&running.then(12))], [(); 2].map(|()| Swap::Found("7".into())));
    assert_eq!(store.read(id(1)), Some("7".into()));
}

#[test]
fn the_tables_come_with_the_first_queue_and_have_their_own_version() {
    let (_folder, path, url) = file();
    let open = || Connection::open(&path).unwrap();
    queues::the_tables_come_with_the_first_queue_and_have_their_own_version(
        &Probe::open(settings(&url)),
        || open().prepare("SELECT 1 FROM queue_lists").is_ok(),
        || open().execute_batch("UPDATE queue_schema SET version = 2").unwrap(),
    );
}
