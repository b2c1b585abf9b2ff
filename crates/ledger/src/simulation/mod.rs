//! The real ledger, limiter and lease state machines under a seeded scheduler: crashes, pauses,
//! drains, outages, failed writes, skewed clocks, and lost, repeated and late messages.
//!
//! The actors, the network and the database are stand-ins. `TOLLGATE_SEEDS=A..B` runs other seeds.

mod clients;
mod database;
mod model;
mod nodes;
mod promises;
mod world;

use tollgate_test_seeds::seeds;

use self::promises::Broken;
use self::world::{Bug, World};

#[test]
fn the_promises_hold_under_faults() {
    let mut seen = std::collections::BTreeMap::<_, u64>::new();
    for seed in seeds(200) {
        let counts =
            World::run(seed, None).unwrap_or_else(|broken| panic!("seed {seed}: {broken:?}"));
        counts.into_iter().for_each(|(what, count)| *seen.entry(what).or_default() += count);
    }
    println!("{seen:?}");
    // A simulation in which nothing happens proves nothing.
    for what in
        ["answered", "replayed", "refused", "rate limited", "fenced", "handed over", "withheld"]
    {
        assert!(seen.contains_key(what) || seeds(200).count() < 50, "no seed had anything {what}");
    }
}

#[test]
fn a_seed_always_runs_the_same_way() {
    assert_eq!(World::run(7, None), World::run(7, None));
}

#[test]
fn a_bug_against_each_promise_is_caught() {
    for (bug, promise) in [
        (Bug::MetersAreNotLoaded, Broken::CapPassed),
        (Bug::RepliesBeforeCommit, Broken::AnswerNotOnDisk),
        (Bug::NeverTicks, Broken::HoldNeverEnded),
        (Bug::KeysAreNotLoaded, Broken::DispatchedTwice),
        (Bug::WindowIsNotHandedOver, Broken::RatePassed),
    ] {
        assert!(
            (0..100).any(|seed| World::run(seed, Some(bug)) == Err(promise)),
            "{bug:?} was not caught"
        );
    }
    assert!((0..100).any(|seed| World::run(seed, Some(Bug::WritesAreNotFenced)).is_err()));
}
