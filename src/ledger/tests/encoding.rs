//! Encryption and compression, on every path by which the ledger writes.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;

use super::*;
use crate::operation::{Answer, Damaged};

const OLD: u8 = 0;
const NEW: u8 = 1;

/// Key `n` is the 32 bytes from `n` upwards.
pub fn with_keys(keys: &[u8]) -> config::StoreSettings {
    let key = |first: &u8| BASE64_STANDARD.encode(Vec::from_iter(*first..first + 32)).parse().unwrap();
    config::StoreSettings { encryption_keys: keys.iter().map(key).collect(), ..Default::default() }
}

pub fn keyed(store: &Arc<Memory>, cache: Option<&Arc<Memory>>, keys: &[u8]) -> Arc<Ledger> {
    let ledger = ledger_on(store, cache);
    ledger.entries.codec.reload(&with_keys(keys));
    ledger
}

#[track_caller]
fn hidden(memory: &Memory, id: Id) -> Bytes {
    let bytes = memory.bytes(id).unwrap();
    for secret in ["order-7", "/orders/", "shown once", "a note"] {
        assert_eq!(memchr::memmem::find(&bytes, secret.as_bytes()), None, "{secret} is in {bytes:?}");
    }
    bytes
}

fn only_event(store: &Memory) -> Id {
    let [event] = store.listed(Index::Events)[..] else { panic!("expected one event") };
    event.id
}

#[tokio::test(start_paused = true)]
async fn every_write_is_encrypted_with_a_salt_of_its_own() {
    let (store, cache) = (Memory::new(), Memory::new());
    let ledger = keyed(&store, Some(&cache), &[OLD]);
    ledger.outbox.configure(true, false);
    let mut written = Vec::new();
    let mut check = |memory: &Memory, id| {
        let salt = hidden(memory, id).slice(22..38);
        assert!(!written.contains(&salt), "nothing was written, or its salt was used before");
        written.push(salt);
    };

    let mut claim = ledger.sent(ID).await;
    check(&store, ID);
    claim.renewing(sleep(LEASE / 2)).await;
    check(&store, ID);
    sleep(LEASE * 2).await;
    assert_eq!(ledger.phase().await, Some(Phase::Unknown));
    check(&store, ID);

    let event = only_event(&store);
    check(&store, event);
    ledger.outbox.postpone(ledger.outbox.read(event).await.unwrap().unwrap(), HOUR).await.unwrap();
    check(&store, event);

    ledger.records.apply(ID, |record, _| record.postponed(ledger.now() + HOUR)).await.unwrap();
    check(&store, ID);
    assert!(
        ledger.records.write_unchanged(ID, &ledger.entries.get(ID).await.unwrap().stored.unwrap(), None).await.unwrap()
    );
    check(&store, ID);

    let answer = Some(Answer::new(Vec::new(), "shown once".into()));
    let (verdict, note) = (Verdict::Completed { status: Some(201), answer }, Some("a note".into()));
    ledger
        .records
        .resolve(ID, 1, &verdict, &ResolvedBy::Operator(Annotation { by: None, note }))
        .await
        .unwrap()
        .unwrap()
        .unwrap();
    sleep(A_WHILE).await;
    check(&store, ID);
    check(&cache, ID);
}

#[tokio::test(start_paused = true)]
async fn a_copy_is_encrypted_although_its_record_is_plain_and_is_replaced_once_its_key_is_gone() {
    let (store, cache) = (Memory::new(), Memory::new());
    ledger_on(&store, None).sent(ID).await.settle(kept("shown once")).await;
    for key in [OLD, NEW] {
        let ledger = keyed(&store, Some(&cache), &[key]);
        assert_eq!(ledger.phase().await, Some(Phase::Completed));
        sleep(A_WHILE).await;
        assert!(ledger.entries.codec.get().decode(ID, &hidden(&cache, ID)).is_ok());
    }
}

#[tokio::test(start_paused = true)]
async fn an_event_whose_key_is_missing_waits_out_its_lifetime() {
    let store = Memory::new();
    let (writer, keyless) = (keyed(&store, None, &[OLD]), ledger_on(&store, None));
    writer.outbox.configure(true, false);
    writer.sent(ID).await.settle(kept("paid")).await;
    let id = only_event(&store);
    assert!(matches!(keyless.outbox.read(id).await, Err(LedgerError::Damaged(Damaged::MissingKey(_)))));
    assert!(writer.outbox.read(only_event(&store)).await.unwrap().is_some());

    sleep(OutboxEvent::LIFETIME + HOUR).await;
    assert!(keyless.outbox.read(id).await.unwrap().is_none());
    assert_eq!(store.listed(Index::Events), []);
}

#[test]
fn a_sealed_event_is_read_and_written_as_ever_but_only_under_its_own_id() {
    let fixture = include_str!("../../../tests/fixtures/records-format-2.txt");
    let digits = fixture.lines().find_map(|line| line.strip_prefix("event ")).unwrap();
    let bytes = Bytes::from(hex::decode(digits).unwrap());
    let codec = codec(&[OLD], false);

    let event = OutboxEvent::decode(&codec, ID, &bytes).unwrap();
    assert_eq!(event.body, r#"{"type":"operation.completed"}"#);
    assert_eq!(event.entry(&codec, event.happened_at, event.happened_at).bytes, bytes);
    assert_eq!(OutboxEvent::decode(&codec, Id([8; 16]), &bytes).err(), Some(Damaged::Unauthentic));
}

#[tokio::test(start_paused = true)]
async fn an_outcome_waits_for_the_key_of_the_record_that_it_must_replace() {
    let store = Memory::new();
    let (behind, ahead) = (keyed(&store, None, &[OLD]), keyed(&store, None, &[NEW, OLD]));
    let claim = behind.sent(ID).await;
    sleep(LEASE * 2).await;
    assert_eq!(ahead.phase().await, Some(Phase::Unknown));
    claim.settle(kept("paid")).await;
    sleep(LEASE).await;
    behind.entries.codec.reload(&with_keys(&[OLD, NEW]));
    sleep(A_WHILE).await;
    assert_eq!((ahead.phase().await, behind.unwritten.len()), (Some(Phase::Completed), 0));
}

#[tokio::test(start_paused = true)]
async fn a_compressed_answer_expands_only_into_space_that_it_has_reserved() {
    const SIZE: usize = 1 << 20;
    let (store, ledger) = fresh();
    ledger.entries.codec.reload(&config::StoreSettings { compress: true, ..with_keys(&[OLD]) });
    let answer = Some(Answer::new(Vec::new(), vec![b'a'; SIZE].into()));
    ledger.sent(ID).await.settle(Outcome::Completed { status: 201, answer }).await;
    assert!(store.bytes(ID).unwrap().len() < 1000);

    let record = ledger.replays.read(ID).await.unwrap().unwrap();
    let answer = record.answer().unwrap();
    let frame = answer.compressed_size().unwrap();
    for (limit, held) in [(SIZE - 1, None), (SIZE, Some(SIZE)), (SIZE * 2, Some(SIZE + frame))] {
        let buffers = Shares::new(limit);
        let body = ledger.replays.body(ID, &record, answer, space(&buffers), Instant::now()).await.ok();
        assert_eq!(body.as_ref().map(|body| (body.len(), buffers.held())), held.map(|held| (SIZE, held)));
    }
}
