use serde_json::json;

use super::*;

fn policy(autonomy: Value) -> ToolPolicy {
    Policy::new(Some(&serde_json::from_value(autonomy).unwrap())).for_tool("pay")
}

fn ask_when(when: &str, arguments: Value) -> Verdict {
    let facts = CallerFacts {
        caller: &"alice".parse().unwrap(),
        claims: Some(&json!({"groups": ["ops"]})),
    };
    policy(json!({"rules": [{"when": when, "effect": "ask"}]})).judge("pay", &arguments, facts)
}

#[test]
fn whole_and_fractional_numbers_compare_as_numbers() {
    let arguments = json!({"n": 100, "x": 100.5, "y": 100.0, "big": u64::MAX});
    for when in [
        "args.n > 99.5",
        "args.x > 100",
        "args.y == 100",
        "args.n == 100.0",
        "args.n + 1 == 101",
        "args.y in [100]",
        "args.big > 1",
    ] {
        assert_eq!(ask_when(when, arguments.clone()).effect, Effect::Ask, "{when}");
    }
}

#[test]
fn expressions_see_the_caller_the_tool_and_the_claims() {
    let when = "caller == 'alice' && tool.upperAscii() == 'PAY' && 'ops' in claims.groups";
    assert_eq!(ask_when(when, json!({})).effect, Effect::Ask);
    assert_eq!(ask_when("caller == 'bob'", json!({})).effect, Effect::Allow);
}

#[test]
fn an_expression_that_fails_or_is_not_boolean_denies() {
    let arguments = json!({"text": "a", "list": vec![0; 1_000]});
    let endless = "args.list.all(a, args.list.all(b, args.list.all(c, true)))";
    for when in ["args.missing == 1", "args.text", "args.text > 1", "1 / 0 == 1", endless] {
        let verdict = ask_when(when, arguments.clone());
        assert_eq!((verdict.effect, verdict.rule), (Effect::Deny, Some(0)), "{when}");
        assert!(verdict.error.is_some());
    }
}

#[test]
fn length_and_depth_are_limited_and_the_deepest_expression_runs() {
    let nested = |depth| format!("{}true{}", "[".repeat(depth), "][0]".repeat(depth));
    let chained = |length| format!("{} > 0", vec!["1"; length].join("+"));
    let looped = |depth| format!("{}true{}", "[1].all(x, ".repeat(depth), ")".repeat(depth));
    for bad in [nested(800), chained(2_000), chained(3_000), "args.".into(), String::new()] {
        assert!(Condition::compile(&bad).is_err());
    }
    for shape in [&nested as &dyn Fn(usize) -> String, &chained, &looped] {
        let deepest = (8..40).map(shape).take_while(|text| Condition::compile(text).is_ok()).last();
        assert_eq!(ask_when(&deepest.unwrap(), json!({})).effect, Effect::Ask);
    }
}

#[test]
fn a_listing_is_definite_exactly_when_arguments_cannot_matter() {
    let facts = CallerFacts { caller: &"alice".parse().unwrap(), claims: None };
    let on_args = |effect| json!({"when": "args.n > 1", "effect": effect});
    for (default, rules, expected) in [
        ("allow", json!([{"tool": "other", "effect": "deny"}]), Outcome::Allow),
        ("allow", json!([{"tool": "p*", "effect": "ask"}]), Outcome::Deny),
        ("allow", json!([on_args("deny")]), Outcome::MayDenyOnArgs),
        ("deny", json!([on_args("allow")]), Outcome::MayDenyOnArgs),
        ("deny", json!([on_args("ask")]), Outcome::Deny),
        ("deny", json!([{"effect": "allow"}, on_args("deny")]), Outcome::Allow),
        ("deny", json!([{"when": "caller == 'alice'", "effect": "allow"}]), Outcome::Allow),
        ("deny", json!([{"when": "caller == 'bob'", "effect": "allow"}]), Outcome::Deny),
    ] {
        let policy = policy(json!({"default": default, "rules": rules}));
        assert_eq!(policy.outcome("pay", facts), expected, "{default} {rules}");
    }
    assert_eq!(Policy::new(None).for_tool("pay").outcome("pay", facts), Outcome::Ungated);
}
