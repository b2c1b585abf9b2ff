//! Prints figures as Markdown tables, each beside its target.

use std::fmt::Display;
use std::time::Duration;

use crate::load::Measured;

pub fn heading(title: &str) {
    println!("\n### {title}\n\n| Work | Measured | Target |\n| --- | --- | --- |");
}

pub fn figure(work: &str, measured: impl Display) {
    println!("| {work} | {measured} | |");
}

pub fn load(work: &str, measured: &Measured) {
    let Measured { p50, p99, cpu, .. } = *measured;
    let text = format!(
        "{:.0} calls/s, p50 {}, p99 {}, {} of CPU a call",
        measured.rate(),
        time(p50),
        time(p99),
        time(cpu)
    );
    figure(work, text);
}

pub fn at_most(work: &str, measured: f64, limit: f64, unit: &str) {
    judged(work, measured, unit, &format!("at most {}{unit}", number(limit)), measured <= limit);
}

pub fn at_least(work: &str, measured: f64, limit: f64, unit: &str) {
    judged(work, measured, unit, &format!("at least {}{unit}", number(limit)), measured >= limit);
}

/// `ours` as a multiple of `theirs`.
pub fn ratio(work: &str, ours: Duration, theirs: Duration, limit: f64) {
    at_most(
        &format!("{work} ({} against {})", time(ours), time(theirs)),
        ours.div_duration_f64(theirs),
        limit,
        "x",
    );
}

pub fn within(work: &str, took: Duration, limit: Duration) {
    judged(
        work,
        took.as_secs_f64() * 1e3,
        " ms",
        &format!("at most {}", time(limit)),
        took <= limit,
    );
}

fn judged(work: &str, measured: f64, unit: &str, target: &str, is_met: bool) {
    println!(
        "| {work} | {}{unit} | {target}: {} |",
        number(measured),
        if is_met { "met" } else { "**missed**" }
    );
}

pub fn time(span: Duration) -> String {
    match span.as_secs_f64() {
        seconds if seconds < 1e-3 => format!("{} µs", number(seconds * 1e6)),
        seconds if seconds < 1.0 => format!("{} ms", number(seconds * 1e3)),
        seconds => format!("{} s", number(seconds)),
    }
}

pub fn mib(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}

/// About three significant digits.
fn number(value: f64) -> String {
    let decimals = [100.0, 10.0].iter().filter(|limit| value.abs() < **limit).count();
    let text = format!("{value:.decimals$}");
    if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.').into() } else { text }
}
