//! A guard that several people share.

use super::*;

const GUARD: Id = Id([255; 16]);

async fn claim(ledger: &Arc<Ledger>, caller: u8, is_person: bool) -> Option<Claim> {
    let guards = vec![GuardName { id: GUARD, is_person }];
    match ledger.claim(ClaimRequest { guards, ..request(Id([caller; 16]), Ok(())) }).await.unwrap() {
        ClaimResult::Won(mut claim) => {
            claim.count_sent();
            Some(*claim)
        }
        ClaimResult::Denied(Denial::OtherCredentials) => None,
        _ => panic!("the key was neither won nor guarded"),
    }
}

async fn run(ledger: &Arc<Ledger>, person: u8, outcome: Outcome) {
    claim(ledger, person, true).await.unwrap().settle(outcome).await;
    sleep(A_WHILE).await;
}

fn holders(store: &Memory) -> Vec<u8> {
    crate::ledger::guards::holders_in(&store.bytes(GUARD).unwrap()).unwrap().ids().iter().map(|id| id.0[0]).collect()
}

#[tokio::test(start_paused = true)]
async fn it_is_held_until_the_last_of_them_has_failed() {
    let (_, ledger) = fresh();
    for person in [claim(&ledger, 1, true).await, claim(&ledger, 2, true).await] {
        assert!(claim(&ledger, 9, false).await.is_none());
        person.unwrap().settle(ERROR).await;
        sleep(A_WHILE).await;
    }
    let _guest = claim(&ledger, 9, false).await.unwrap();
    assert!(claim(&ledger, 1, true).await.is_none());
}

#[tokio::test(start_paused = true)]
async fn a_later_persons_outcome_does_not_shorten_it() {
    for outcome in [ERROR, kept("paid")] {
        let (_, ledger) = fresh();
        run(&ledger, 1, SILENCE).await;
        run(&ledger, 2, outcome).await;
        sleep(POLICY.retention * 2).await;
        assert!(claim(&ledger, 9, false).await.is_none());
    }
}

#[tokio::test(start_paused = true)]
async fn once_full_it_forgets_those_who_failed_and_then_the_oldest() {
    let (store, ledger) = fresh();
    for person in 1..=9 {
        run(&ledger, person, if person == 3 { ERROR } else { kept("paid") }).await;
    }
    assert_eq!(holders(&store), [1, 2, 4, 5, 6, 7, 8, 9]);
    run(&ledger, 10, kept("paid")).await;
    assert_eq!(holders(&store), [2, 4, 5, 6, 7, 8, 9, 10]);
}
