//! The promises about money hold wherever a call is cut off, for every kind of tool.

mod rig;

use serde_json::{Value, json};

use self::Fate::{InDoubt, Succeeds};
use self::rig::{KINDS, Kind, PRICE, Rig, once_restarted};
use crate::support::node::Launch;
use crate::support::{Answer, Client, Sleeper};

/// What comes of a call that was cut off and then retried with its idempotency key.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Fate {
    /// It has one effect and one charge, by the first try or by the retry.
    Succeeds,
    InDoubt {
        effects: usize,
        cost: i64,
    },
}

const NEVER_RAN: Fate = InDoubt { effects: 0, cost: 0 };
const RAN_FOR_FREE: Fate = InDoubt { effects: 1, cost: 0 };

macro_rules! plans {
    ($($test:ident: $plan:literal => $fate:expr,)*) => {$(
        #[tokio::test]
        async fn $test() {
            every_kind_of_tool($plan, $fate).await;
        }
    )*};
}

// A durable hold is all that a new process knows of a call, so it cannot tell whether that ran.
plans! {
    killed_after_the_rate_limit: "after_rate_limit kill" => Succeeds,
    killed_after_the_hold: "after_hold kill" => NEVER_RAN,
    killed_after_the_policy: "after_policy kill" => NEVER_RAN,
    killed_in_the_session: "in_session kill" => NEVER_RAN,
    killed_in_the_run: "in_run kill" => NEVER_RAN,
    killed_before_the_tool: "before_tool kill" => NEVER_RAN,
    killed_after_the_tool: "after_tool kill" => RAN_FOR_FREE,
    killed_before_settlement: "before_settlement kill" => RAN_FOR_FREE,
    killed_before_the_reply: "after_settlement kill" => Succeeds,

    a_panic_after_the_rate_limit: "after_rate_limit panic" => Succeeds,
    a_panic_after_the_hold: "after_hold panic" => NEVER_RAN,
    a_panic_after_the_policy: "after_policy panic" => NEVER_RAN,
    a_panic_before_the_tool: "before_tool panic" => Succeeds,
    a_panic_after_the_tool: "after_tool panic" => InDoubt { effects: 1, cost: PRICE },
    a_panic_before_settlement: "before_settlement panic" => RAN_FOR_FREE,
    a_panic_before_the_reply: "after_settlement panic" => Succeeds,

    the_ledger_panics_before_a_hold_is_written: "after_rate_limit ledger_committing panic" => Succeeds,
    the_ledger_panics_after_a_hold_is_written: "after_rate_limit ledger_committed panic" => Succeeds,
    the_ledger_panics_before_a_charge_is_written: "after_tool ledger_committing panic" => Succeeds,
    the_ledger_panics_after_a_charge_is_written: "after_tool ledger_committed panic" => Succeeds,
    the_executor_panics: "in_executor panic" => Succeeds,
    the_session_panics: "in_session panic" => Succeeds,
    the_run_panics: "in_run panic" => Succeeds,
}

async fn every_kind_of_tool(plan: &str, fate: Fate) {
    let mut rig = Rig::start(&KINDS).await;
    let mut answered = Vec::new();
    for kind in KINDS {
        println!("{kind:?}");
        let (payer, before) = (rig.payer().await, rig.node.settled("acme").await);
        let keyed = payer.with("idempotency-key", &format!("{kind:?}"));

        rig.arm(plan);
        if plan.ends_with("kill") {
            let call = keyed.with("accept", "application/json");
            let sent = call.post(&call.message("tools/call", rig.payment(kind, "first"))).send();
            assert!(sent.await.is_err(), "a dead node answered");
            rig.node.restart().await;
        } else {
            let first = rig.pay(&keyed, kind, "first").await;
            if first.messages.last().unwrap().get("error").is_some() && !is_ambiguous(&first) {
                assert_eq!(rig.effects(kind, "first").await, 0, "a plain failure: {first:?}");
            }
        }
        assert!(rig.has_failed(), "{plan} was never reached");

        let retry = once_restarted(&keyed, rig.payment(kind, "first")).await;
        let cost = check_fate(&rig, kind, &retry, before, fate).await;

        // The key's cap pays for one call. It has forgotten no charge, and kept no hold.
        let next = rig.pay(&payer, kind, "next").await;
        if cost == 0 {
            assert_eq!(next.bill()["cost"], PRICE);
        } else {
            next.refusal(200, -32600);
        }
        answered.push((kind, keyed, retry));
    }

    // Every answer was on disk when it left.
    let records = rig.node.calls("acme").await;
    rig.node.restart().await;
    assert_eq!(rig.node.calls("acme").await, records);
    for (kind, keyed, retry) in answered {
        assert_eq!(outcome(&rig.pay(&keyed, kind, "first").await), outcome(&retry), "{kind:?}");
    }
    assert_eq!(rig.node.settled("acme").await, PRICE * KINDS.len() as i64);
}

/// Checks the retry's answer, the real effects, the record and the books. Gives the charge.
async fn check_fate(rig: &Rig, kind: Kind, retry: &Answer, spent_before: i64, fate: Fate) -> i64 {
    let (id, recorded, effects, cost) = match fate {
        Succeeds => (&retry.bill()["id"], "ok", 1, PRICE),
        InDoubt { effects, cost } => {
            assert!(is_ambiguous(retry), "{retry:?}");
            (&retry.error()["data"]["call_id"], "ambiguous", effects, cost)
        }
    };
    assert_eq!(rig.effects(kind, "first").await, effects);
    assert_eq!(rig.node.settled("acme").await - spent_before, cost);
    let mut records = rig.node.calls("acme").await;
    records.retain(|record| record["id"] == *id);
    let records: Vec<_> = records.iter().map(|it| json!([it["outcome"], it["cost"]])).collect();
    assert_eq!(records, [json!([recorded, cost])]);
    cost
}

fn is_ambiguous(answer: &Answer) -> bool {
    answer.error()["data"]["ambiguous_commit"] == true
}

fn outcome(answer: &Answer) -> Value {
    let response = answer.messages.last().unwrap();
    json!([response["result"], response["error"]])
}

/// Only a call this large asks the limiter's actor.
#[tokio::test]
async fn a_call_outlives_a_panic_of_the_limiter_that_it_is_asking() {
    let rig = Rig::start(&[Kind::Mcp]).await;
    let mut payment = rig.payment(Kind::Mcp, "first");
    payment["_meta"] = json!({"padding": "x".repeat(20_000)});
    let payer = rig.payer().await;
    rig.arm("in_limiter panic");
    let answer = payer.rpc("tools/call", payment).await;
    assert!(rig.has_failed());
    check_fate(&rig, Kind::Mcp, &answer, 0, Succeeds).await;
}

/// Calls a command that has its effect, starts `sleeper`, and then waits for the file `go`.
async fn pay_and_wait(client: &Client, sleeper: &Sleeper) -> Answer {
    let pay = rig::shell_payment("first");
    let wait = "until [ -e go ]; do sleep 0.02; done";
    client.bash(&format!("{pay}; {} & {wait}", sleeper.command())).await
}

#[tokio::test]
async fn a_running_call_outlives_other_roles_and_ends_with_its_own_actors() {
    let rig = Rig::start(&[Kind::Sandbox]).await;
    let stopped = InDoubt { effects: 1, cost: PRICE };
    for (point, fate) in [
        ("in_gateway", Succeeds),
        ("in_limiter", Succeeds),
        ("ledger_committing", Succeeds),
        ("ledger_committed", Succeeds),
        ("in_executor", stopped),
        ("in_session", stopped),
        ("in_run", stopped),
    ] {
        println!("{point}");
        let keyed = rig.payer().await.with("idempotency-key", point);
        let (sleeper, before) = (Sleeper::new(), rig.node.settled("acme").await);
        let crash = async {
            sleeper.started().await;
            rig.arm(&format!("{point} panic"));
            // Between them, these pass through every actor.
            rig.observer.notify("notifications/cancelled", json!({"requestId": "none"})).await;
            rig.observer.tools().await;
            rig.observer.with("x-run-id", rig::RUN).call("sandbox_status", json!({})).await;
            assert!(rig.has_failed(), "{point} was never reached");
            if fate == Succeeds {
                rig.look("touch go").await;
            } else {
                sleeper.died().await;
            }
        };
        let first = tokio::join!(pay_and_wait(&keyed, &sleeper), crash).0;
        let retry = pay_and_wait(&keyed, &sleeper).await;
        assert_eq!(outcome(&retry), outcome(&first));
        check_fate(&rig, Kind::Sandbox, &retry, before, fate).await;
        rig.look("rm -rf go Sandbox-*").await;
    }
}

#[tokio::test]
async fn a_call_that_finds_no_room_is_told_why_and_keeps_its_money_and_its_key() {
    let node = Launch::new().args(["--max-sandboxes", "1"]).start().await;
    let (busy, sleeper) = (node.tenant("acme", 100, json!({})).await, Sleeper::new());
    let other = busy.with("x-chat-id", "other").with("idempotency-key", "k");
    let pay = "echo paid >> payments; wc -l < payments";
    let crowd = async {
        sleeper.started().await;
        // The first call ends only after this answer, so this one did not wait for it.
        let refused = other.with("accept", "application/json").bash(pay).await;
        assert!(refused.refusal(200, -32603).contains("sandboxes are all busy"));
        let data = &refused.error()["data"];
        assert_eq!(json!([data["reason"], data["retryable"]]), json!(["at_capacity", true]));
        assert!(!is_ambiguous(&refused));
        assert_eq!(refused.header("retry-after"), "1");
        busy.bash("touch go").await.result();
    };
    tokio::join!(pay_and_wait(&busy, &sleeper), crowd).0.result();
    assert_eq!(other.bash(pay).await.text(), "1\n");
    assert_eq!(node.settled("acme").await, 3);
}
