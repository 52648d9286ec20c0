use bytes::Bytes;
use proptest::{collection::vec, prelude::*};

use super::{
    codec::{VERSION, answered, samples},
    walks::*,
    *,
};
use crate::testing::seeded;

const HEADER_LENGTH: usize = 17;

fn fixture(name: &str) -> Bytes {
    let lines = include_str!("../../../tests/fixtures/records-format-2.txt").lines();
    let (_, digits) = lines.filter_map(|line| line.split_once(' ')).find(|(own, _)| *own == name).unwrap();
    hex::decode(digits).unwrap().into()
}

/// The sample of that name, with its body repeated.
fn completed(times: usize) -> Record {
    let (_, mut record) = samples().into_iter().find(|(name, _)| *name == "completed").unwrap();
    let State::Completed { answer: Some(answer), .. } = &mut record.state else { panic!("it has no answer") };
    *answer = Answer::new(answer.headers.clone(), answer.verified_body().unwrap().repeat(times).into());
    record
}

fn answer_of(record: Record) -> Answer {
    let State::Completed { answer: Some(answer), .. } = record.state else { panic!("it has no answer") };
    answer
}

/// A fixture that is not encrypted, with its payload changed and its checksum made to fit.
fn edited(name: &str, edit: impl FnOnce(&mut Vec<u8>)) -> Bytes {
    let (keys, whole) = (codec(&[], false).keys, fixture(name));
    let mut payload = keys.open(ID, &whole, HEADER_LENGTH).unwrap().to_vec();
    edit(&mut payload);
    keys.seal(ID, &whole[..HEADER_LENGTH], &[&payload])
}

/// Stores hold these bytes. If this fails, the change needs a new feature or format, not a new fixture.
#[test]
fn records_in_format_2_are_read_and_written_as_ever() {
    let codec = codec(&[0], false);
    for (name, record) in samples() {
        assert_eq!(hex::encode(codec.encode(ID, VERSION, &record)), hex::encode(fixture(name)), "{name}");
        assert_eq!(codec.decode(ID, &fixture(name)), Ok((VERSION, record)));
    }
    // Only read, since another version of zstd may compress differently.
    for name in ["compressed", "compressed_and_encrypted"] {
        assert_eq!(codec.decode(ID, &fixture(name)), Ok((VERSION, completed(100))), "{name}");
    }
}

/// Version 0.2 knows the three lower bits, and refuses a record that has any other.
#[test]
fn a_record_says_which_rule_made_the_hash_of_its_credentials() {
    let (codec, mut record) = (codec(&[], false), completed(1));
    let shown = |narrow, wide| crate::operation::Credentials { narrow: Some([narrow; 16]), wide: Some([wide; 16]) };
    assert!(record.is_visible_to(&crate::operation::Credentials { wide: Some([9; 16]), ..record.intent.credentials }));

    std::sync::Arc::make_mut(&mut record.intent).credentials = shown(1, 2);
    let bytes = codec.encode(ID, VERSION, &record);
    assert_eq!(codec.keys.open(ID, &bytes, HEADER_LENGTH).unwrap()[0], 8);
    let (_, read) = codec.decode(ID, &bytes).unwrap();
    assert_eq!([shown(3, 2), shown(1, 3), shown(2, 3)].map(|it| read.is_visible_to(&it)), [true, false, false]);
    assert_eq!(codec.encode(ID, VERSION, &read), bytes);
}

#[test]
fn what_operators_add_is_read_and_written_as_ever() {
    let named = ResolvedBy::Operator(Annotation { by: Some("ada".into()), note: None });
    let records = [
        claimed().lapsed(at(20)).unwrap().resolved(1, &Verdict::NotRun, &named, at(30)).unwrap(),
        completed(1).with(Correction::Amend {
            status: 200,
            answer: Answer::new(Vec::new(), "new".into()),
            replaces: None,
        }),
        completed(1).with(Correction::Reopen).claimed_again(),
        completed(1).with(Correction::Erase),
    ];
    let (plain, sealed) = (codec(&[], false), codec(&[0], true));
    let lines = records.each_ref().map(|record| hex::encode(plain.encode(ID, VERSION, record)) + "\n");
    assert_eq!(lines.concat(), include_str!("../../../tests/fixtures/records-corrected.txt"));
    let compressible =
        completed(1).with(Correction::Amend { status: 200, answer: answer_of(completed(100)), replaces: None });
    for record in records.into_iter().chain([compressible]) {
        for codec in [&plain, &sealed] {
            assert_eq!(codec.decode(ID, &codec.encode(ID, VERSION, &record)), Ok((VERSION, record.clone())));
        }
    }
}

#[test]
fn the_dictionary_never_changes() {
    assert_eq!(hex::encode(&sha256(dictionary::DICTIONARY.as_bytes())[..8]), "e9d9288bc9a65bd1");
}

#[test]
fn a_body_that_does_not_shrink_is_stored_as_it_is() {
    let mut random = fastrand::Rng::with_seed(1);
    let noise = answered(&[], Vec::from_iter((0..4000).map(|_| random.u8(..))));
    for record in samples().into_iter().map(|(_, record)| record).chain([noise]) {
        assert_eq!(codec(&[], true).encode(ID, VERSION, &record), codec(&[], false).encode(ID, VERSION, &record));
    }
}

#[test]
fn the_version_and_the_time_of_writing_are_in_the_clear_and_a_body_is_compressed_first() {
    let record = completed(1000);
    let header = [&[2][..], &VERSION.0.to_be_bytes(), &record.updated_at.0.to_be_bytes()].concat();
    for keys in [&[][..], &[0]] {
        let bytes = codec(keys, true).encode(ID, VERSION, &record);
        assert!(bytes.starts_with(&header) && bytes.len() < 400, "{bytes:?}");
    }
}

#[test]
fn any_key_decrypts_and_a_missing_one_is_named() {
    assert!(codec(&[1, 0], false).decode(ID, &fixture("completed")).is_ok());
    for keys in [&[][..], &[1]] {
        let missing = Damaged::MissingKey(codec(&[0], false).keys.keys[0].id);
        assert_eq!(codec(keys, false).decode(ID, &fixture("completed")), Err(missing));
    }
}

#[test]
fn a_record_under_another_id_is_refused() {
    let decode = |name| codec(&[0], false).decode(Id([8; 16]), &fixture(name));
    assert_eq!(["completed", "compressed"].map(decode), [Err(Damaged::Unauthentic), Err(Damaged::Corrupt)]);
}

#[test]
fn a_flipped_bit_or_a_cut_is_always_refused() {
    let codec = codec(&[0], false);
    for whole in ["running", "compressed", "compressed_and_encrypted"].map(fixture) {
        let flipped = (0..whole.len() * 8).map(|bit| {
            let mut bytes = whole.to_vec();
            bytes[bit / 8] ^= 1 << (bit % 8);
            Bytes::from(bytes)
        });
        for damaged in flipped.chain((0..whole.len()).map(|length| whole.slice(..length))) {
            assert!(codec.decode(ID, &damaged).is_err(), "{damaged:?}");
        }
    }
}

#[test]
fn what_a_later_release_adds_is_refused_as_newer() {
    let with = |position: usize, byte| {
        let mut bytes = fixture("compressed").to_vec();
        bytes[position] = byte;
        Bytes::from(bytes)
    };
    let decode = |bytes: Bytes| codec(&[0], false).decode(ID, &bytes).unwrap_err();
    assert_eq!(decode(with(0, 3)), Damaged::UnknownFormat(3));
    assert_eq!(decode(with(HEADER_LENGTH, 2)), Damaged::UnknownFeature);
    assert_eq!(decode(edited("compressed", |payload| payload[0] = 0x40)), Damaged::UnknownFeature);
}

#[test]
fn a_body_expands_to_no_more_than_its_record_declares_and_that_is_bounded() {
    let declaring = |size: &[u8]| {
        let bytes = edited("compressed", |payload| {
            let frame = memchr::memmem::find(payload, &0xFD2F_B528_u32.to_le_bytes()).unwrap();
            payload.splice(frame - 2..frame, size.iter().copied());
        });
        codec(&[], false).decode(ID, &bytes).map(|(_, record)| answer_of(record))
    };
    assert_eq!(declaring(&[0x94, 0x0a]).unwrap().verified_body().unwrap().len(), 1300);
    assert_eq!(declaring(&[100]).unwrap().verified_body(), None);
    assert_eq!(declaring(&[0x80, 0x80, 0x80, 0x40]), Err(Damaged::Corrupt));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_record_comes_back_from_encryption(steps in steps(), version: u64, id: [u8; 16]) {
        let (codec, mut walk) = (codec(&[0], true), Walk::new());
        steps.iter().for_each(|step| walk.take(step));
        let bytes = codec.encode(Id(id), Token(version), &walk.record);
        prop_assert_eq!(codec.decode(Id(id), &bytes), Ok((Token(version), walk.record.clone())));
    }

    /// As when a record is read under one set of settings, and cached under the next.
    #[test]
    fn any_body_comes_back_through_any_codecs(
        piece: Vec<u8>,
        times in 0..40_usize,
        settings in vec(any::<(bool, bool)>(), 1..4),
    ) {
        let mut record = answered(&[("x-own", "value")], piece.repeat(times));
        for (encrypts, compresses) in settings {
            let codec = codec(&[0][..encrypts.into()], compresses);
            record = codec.decode(ID, &codec.encode(ID, VERSION, &record)).unwrap().1;
        }
        let answer = answer_of(record);
        prop_assert_eq!((answer.size(), answer.verified_body()), (piece.len() * times, Some(piece.repeat(times).into())));
    }

    #[test]
    fn damage_behind_a_fitting_checksum_never_yields_another_body(damage in vec(any::<(usize, u8)>(), 1..5)) {
        let bytes = edited("compressed", |payload| {
            let length = payload.len();
            damage.into_iter().for_each(|(place, byte)| payload[place % length] = byte);
        });
        if let Ok((_, Record { state: State::Completed { answer: Some(answer), .. }, .. })) = codec(&[], false).decode(ID, &bytes) {
            prop_assert!(answer.verified_body().is_none_or(|body| Some(body) == answer_of(completed(100)).verified_body()));
        }
    }

    #[test]
    fn any_payload_is_opened_only_for_its_own_entry(header: Vec<u8>, payload: Vec<u8>, encrypts: bool) {
        let keys = codec(&[0][..encrypts.into()], false).keys;
        let sealed = keys.seal(ID, &header, &[&payload]);
        prop_assert!(sealed.starts_with(&header) && keys.open(Id([8; 16]), &sealed, header.len()).is_err());
        prop_assert_eq!(keys.open(ID, &sealed, header.len()), Ok(payload.into()));
    }
}
