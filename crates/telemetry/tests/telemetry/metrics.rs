use std::time::Duration;

use tollgate_model::{CallOutcome, Credits};
use tollgate_telemetry::metrics::{self, Step, ToolKind};

#[test]
fn what_is_recorded_is_rendered_under_the_names_that_dashboards_and_alerts_use() {
    metrics::call_ended(ToolKind::Plugin, CallOutcome::ToolError, Duration::from_millis(2));
    metrics::refused(Step::RateLimit);
    metrics::credits_spent(Credits(7));
    metrics::queue_refused("ledger");
    metrics::actor_restarted("limiter");
    metrics::journal_synced(5, Duration::from_millis(1));
    let _running = metrics::call_in_flight();
    drop(metrics::sandbox_live());

    let text = metrics::render();
    for line in [
        r#"tollgate_calls_total{kind="plugin",outcome="tool_error"} 1"#,
        r#"tollgate_call_duration_seconds_sum{kind="plugin"} 0.002"#,
        r#"tollgate_refusals_total{step="rate_limit"} 1"#,
        r#"tollgate_refusals_total{step="budget"} 0"#,
        r#"tollgate_queue_refusals_total{queue="ledger"} 1"#,
        r#"tollgate_actor_restarts_total{role="limiter"} 1"#,
        "tollgate_credits_spent_total 7",
        "tollgate_journal_batch_entries_sum 5.0",
        "tollgate_journal_sync_seconds_count 1",
        "tollgate_calls_in_flight 1",
        "tollgate_sandboxes_live 0",
    ] {
        assert!(text.lines().any(|rendered| rendered == line), "{line} is not in\n{text}");
    }

    for file in [
        include_str!("../../../../deploy/grafana/tollgate.json"),
        include_str!("../../../../deploy/prometheus/alerts.yml"),
    ] {
        let words = file.split(|c: char| !c.is_ascii_lowercase() && c != '_');
        for name in words.filter(|word| word.starts_with("tollgate_")) {
            assert!(text.lines().any(|line| line.split([' ', '{']).next() == Some(name)), "{name}");
        }
    }
}
