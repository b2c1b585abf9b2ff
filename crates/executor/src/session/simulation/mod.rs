//! The real session and run actors, with their history in a real store, under a seeded scheduler:
//! crashes, failed sessions, closings, and reads and writes that fail, land unheard or land late.
//!
//! The runtime has one thread and no timer, so the order of its tasks follows from how many turns
//! each gives up, which the seed decides. Calls and the registry are stand-ins; there is no sandbox.

mod store;
mod world;

use std::collections::BTreeSet;

use tollgate_test_seeds::seeds;

use self::world::{Broken, Bug, Counts, simulate};

#[test]
fn runs_keep_their_promises_under_faults() {
    let mut seen = Counts::new();
    for seed in seeds(200) {
        let counts =
            simulate(seed, None).unwrap_or_else(|broken| panic!("seed {seed}: {broken:?}"));
        counts.into_iter().for_each(|(what, count)| *seen.entry(what).or_default() += count);
    }
    println!("{seen:?}");
    // A simulation in which nothing happens proves nothing.
    for what in ["admitted", "stopped", "refused", "busy", "restarted", "landed late"] {
        assert!(seen.contains_key(what) || seeds(200).count() < 50, "no seed had anything {what}");
    }
}

#[test]
fn a_seed_always_orders_runs_the_same_way() {
    assert_eq!(BTreeSet::from([7, 7, 8].map(|seed| simulate(seed, None).unwrap())).len(), 2);
}

#[test]
fn a_bug_against_each_promise_of_runs_is_caught() {
    for (bug, promise) in [
        (Bug::AnswersBeforeTheWriteIsDurable, Broken::SupersededRunCameBack),
        (Bug::LeavesBeforeItsWorkIsDead, Broken::TwoRunsAtOnce),
        (Bug::NeverLeaves, Broken::CallNeverEnded),
    ] {
        let is_caught = (0..100).any(|seed| simulate(seed, Some(bug)) == Err(promise));
        assert!(is_caught, "{bug:?} was not caught");
    }
}
