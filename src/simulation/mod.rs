//! The real gateway, ledger, delivery and recovery code, as a small fleet on virtual time, with faults drawn from a seed.
//!
//! Only the edges are simulated: the store, the backend, the clients and the operators. They write what they see in
//! a journal, and the checker holds that to the promise.
//!
//! `SIMULATION_SEED=N` replays one run and prints its journal. `SIMULATION_RUNS=N` runs more than the usual number.

mod backend;
mod callers;
mod checker;
mod journal;
mod late_success;
mod loss;
mod loss_checker;
mod people;
mod process;
mod queue;
mod queue_checker;
mod scenario;
mod store;
mod world;

use std::{collections::BTreeMap, panic::catch_unwind, thread};

use self::{journal::Journal, world::World};

const RUNS: u64 = 5000;

fn simulate(seed: u64) -> Journal {
    // The gateway draws its tokens and its jitter from this thread's generator too.
    fastrand::seed(seed);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(World::run())
}

fn verify(seed: u64) -> Result<Journal, String> {
    let journal = catch_unwind(|| simulate(seed)).map_err(|_| "it panicked")?;
    [checker::check, loss_checker::check, queue_checker::check].iter().try_for_each(|check| check(&journal))?;
    Ok(journal)
}

fn asked_for(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|value| value.parse().expect(variable))
}

#[test]
fn the_promise_holds_through_faults() {
    if let Some(seed) = asked_for("SIMULATION_SEED") {
        println!("{}", simulate(seed));
        return drop(verify(seed).unwrap());
    }
    let (runs, threads) =
        (asked_for("SIMULATION_RUNS").unwrap_or(RUNS), thread::available_parallelism().unwrap().get());
    let share = |first| (first as u64..runs).step_by(threads).map(|seed| (seed, verify(seed).map(|run| run.sights())));
    let results: BTreeMap<_, _> = thread::scope(|scope| {
        let shares: Vec<_> = (0..threads).map(|first| scope.spawn(move || Vec::from_iter(share(first)))).collect();
        shares.into_iter().flat_map(|share| share.join().unwrap()).collect()
    });

    let failures: Vec<_> = results.iter().filter_map(|(seed, result)| Some((seed, result.as_ref().err()?))).collect();
    if let Some((seed, breach)) = failures.first() {
        failures.iter().take(50).for_each(|(seed, breach)| println!("seed {seed}: {breach}"));
        let count = failures.len();
        panic!(
            "{count} of {runs} runs failed. The first: {breach}\nReplay: SIMULATION_SEED={seed} cargo test --lib simulation"
        );
    }

    let mut sights = BTreeMap::<_, u64>::new();
    results.into_values().flatten().flatten().for_each(|sight| *sights.entry(sight).or_default() += 1);
    println!("Of {runs} runs, how many saw: {sights:#?}");
    let missed: Vec<_> = EXPECTED_SIGHTS.split_whitespace().filter(|sight| !sights.contains_key(*sight)).collect();
    assert!(runs < RUNS || missed.is_empty(), "the runs have become too tame: none saw {missed:?}");
}

const EXPECTED_SIGHTS: &str = "
    Completed Failed UncertainAnswer NotSent Refused NoAnswer StoppedWaiting LeaseLapsed LateAnswerConflict
    ReconcileInconclusive ReconciledCompleted ReconciledNotRun ResolvedCompleted ResolvedNotRun Amended Reopened Erased
    replayed announced in_progress attempt_failed outcome_unknown answer_unavailable answer_cut_off stream_cut_off key_reused
    circuit_open overloaded retry_budget_exhausted store_unavailable upstream_timeout upstream_unreachable
    credentials_changed no_result shared_key emptied rolled_back loss_recorded loss_announced store_lost key_too_old
    Observe Forward RetryUnknown unprotected compressed
    Queued GaveUp StoreLost Cancelled CancelledByOperator Superseded Redelivered accepted acceptance_in_doubt queue_full
    cancelled";

#[test]
fn a_seed_gives_the_same_run_every_time() {
    for seed in 0..40 {
        assert!(simulate(seed).to_string() == simulate(seed).to_string(), "seed {seed} gave two different runs");
    }
}
