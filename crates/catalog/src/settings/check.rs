//! The checks on settings that their types do not make. They run when settings are written.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::ops::RangeInclusive;

use http::header::{CONNECTION, CONTENT_LENGTH, HOST, TRANSFER_ENCODING, UPGRADE};
use http::{HeaderName, HeaderValue};
use tollgate_model::{Cap, Credits};
use url::Url;

use super::{AccountSettings, Autonomy, GatewaySettings, SandboxSettings, SubAgent};
use crate::policy::Condition;
use crate::{Error, Secret};

const PER_MINUTE: RangeInclusive<u32> = 1..=1_000_000_000;
const CREDITS: RangeInclusive<Credits> = Credits::ZERO..=Credits::MAX;
/// For each list and table in a gateway's settings.
const MAX_ITEMS: usize = 1_000;
const MAX_HEADER_BYTES: usize = 16 << 10;
const DAY_SECONDS: u64 = 86_400;

fn within<T: PartialOrd + Display>(
    field: &str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<(), Error> {
    if range.contains(&value) {
        return Ok(());
    }
    Err(Error::invalid(field, format_args!("must be from {} to {}", range.start(), range.end())))
}

fn few_enough(field: &str, items: usize) -> Result<(), Error> {
    if items > MAX_ITEMS {
        return Err(Error::invalid(field, format_args!("may have {MAX_ITEMS} items at most")));
    }
    Ok(())
}

pub(crate) fn web_address(field: &str, text: &str) -> Result<Url, Error> {
    Url::parse(text)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .filter(|url| url.username().is_empty() && url.password().is_none())
        .ok_or_else(|| Error::invalid(field, "must be an http or https URL with no user name"))
}

pub(crate) fn check_cap(field: &str, cap: Option<Cap>) -> Result<(), Error> {
    cap.map_or(Ok(()), |cap| within(&format!("{field}.credits"), cap.credits, CREDITS))
}

/// It will be sent as a header's value. The message never repeats it.
fn check_secret(field: &str, secret: &Secret) -> Result<(), Error> {
    if *secret == Secret::hidden() {
        return Err(Error::invalid(
            field,
            "no secret is stored for this placeholder; send the secret",
        ));
    }
    let value = HeaderValue::try_from(secret.expose());
    value.map(drop).map_err(|_| Error::invalid(field, "must be one line of text"))
}

pub(crate) fn check_headers(field: &str, headers: &BTreeMap<String, Secret>) -> Result<(), Error> {
    let bytes: usize = headers.iter().map(|(name, value)| name.len() + value.expose().len()).sum();
    if bytes > MAX_HEADER_BYTES {
        return Err(Error::invalid(
            field,
            format_args!("may have {MAX_HEADER_BYTES} bytes at most"),
        ));
    }
    for (name, value) in headers {
        let field = format!("{field}.{name}");
        let name = HeaderName::try_from(name)
            .map_err(|_| Error::invalid(&field, "is not a header name"))?;
        if [CONNECTION, CONTENT_LENGTH, HOST, TRANSFER_ENCODING, UPGRADE].contains(&name) {
            return Err(Error::invalid(&field, "frames or routes a request, so it cannot be set"));
        }
        check_secret(&field, value)?;
    }
    Ok(())
}

impl AccountSettings {
    pub fn check(&self) -> Result<(), Error> {
        check_cap("cap", self.cap)?;
        within("credit_limit", self.credit_limit, CREDITS)?;
        within("low_balance", self.low_balance.unwrap_or_default(), CREDITS)?;
        within("cycle_day", self.cycle_day, 1..=31)
    }
}

impl GatewaySettings {
    pub fn check(&self) -> Result<(), Error> {
        for (field, items) in [
            ("capabilities", self.capabilities.len()),
            ("prices", self.prices.len()),
            ("loop_breaker.tool_per_minute", self.loop_breaker.tool_per_minute.len()),
            ("allowed_origins", self.allowed_origins.len()),
            ("sandbox.network", self.sandbox.network.len()),
            ("sandbox.credentials", self.sandbox.credentials.len()),
        ] {
            few_enough(field, items)?;
        }
        let mut seen = BTreeSet::new();
        if let Some(name) = self.capabilities.iter().find(|name| !seen.insert(*name)) {
            return Err(Error::invalid("capabilities", format_args!("names {name} twice")));
        }
        self.check_limits()?;
        self.check_addresses()?;
        self.autonomy.iter().try_for_each(Autonomy::check)?;
        self.sandbox.check()?;
        self.sub_agent.as_ref().map_or(Ok(()), SubAgent::check)
    }

    fn check_limits(&self) -> Result<(), Error> {
        let (rate, breaker) = (self.rate_limit, &self.loop_breaker);
        within("rate_limit.per_minute", rate.per_minute, PER_MINUTE)?;
        within("rate_limit.initialize_per_minute", rate.initialize_per_minute, PER_MINUTE)?;
        check_cap("cap", self.cap)?;
        check_cap("caller_cap", self.caller_cap)?;
        for price in self.prices.values() {
            let tokens = price.per_million_input_tokens.max(price.per_million_output_tokens);
            within("prices", price.per_call.max(price.per_second).max(tokens), CREDITS)?;
        }
        for limit in breaker.tool_per_minute.values() {
            within("loop_breaker.tool_per_minute", *limit, PER_MINUTE)?;
        }
        within("loop_breaker.max_in_flight", breaker.max_in_flight.unwrap_or(1), 1..=1_000_000)?;
        within("loop_breaker.run_cap", breaker.run_cap.unwrap_or_default(), CREDITS)
    }

    fn check_addresses(&self) -> Result<(), Error> {
        for origin in self.allowed_origins.iter().filter(|origin| *origin != "*") {
            let exact = web_address("allowed_origins", origin)?.origin().ascii_serialization();
            if !exact.eq_ignore_ascii_case(origin) {
                let problem = format_args!("a browser sends {origin} as {exact}, so write that");
                return Err(Error::invalid("allowed_origins", problem));
            }
        }
        let Some(oauth) = &self.oauth else { return Ok(()) };
        web_address("oauth.issuer", &oauth.issuer)?;
        if let Some(url) = &oauth.jwks_url {
            web_address("oauth.jwks_url", url.as_str())?;
        }
        if oauth.audience.is_empty() {
            return Err(Error::invalid("oauth.audience", "must not be empty"));
        }
        Ok(())
    }
}

impl Autonomy {
    pub fn check(&self) -> Result<(), Error> {
        few_enough("autonomy.rules", self.rules.len())?;
        for (index, rule) in self.rules.iter().enumerate() {
            if let Some(Err(problem)) = rule.when.as_deref().map(Condition::compile) {
                return Err(Error::invalid(&format!("autonomy.rules[{index}].when"), problem));
            }
        }
        Ok(())
    }
}

impl SandboxSettings {
    fn check(&self) -> Result<(), Error> {
        within("sandbox.memory_mb", self.memory_mb, 16..=1 << 22)?;
        within("sandbox.cpus", self.cpus, 0.01..=1024.0)?;
        within("sandbox.processes", self.processes, 4..=1 << 20)?;
        within("sandbox.disk_mb", self.disk_mb, 1..=1 << 24)?;
        within("sandbox.idle_seconds", self.idle_seconds, 1..=30 * DAY_SECONDS)?;
        for host in &self.network {
            if host.is_empty() || host.contains(['/', ' ']) || globset::Glob::new(host).is_err() {
                let problem = format_args!("{host:?} must be a host glob, such as *.example.com");
                return Err(Error::invalid("sandbox.network", problem));
            }
        }
        for (host, headers) in &self.credentials {
            if !tollgate_egress::proxy::is_origin(host) {
                let problem = format_args!("{host:?} must be one host, such as api.example.com");
                return Err(Error::invalid("sandbox.credentials", problem));
            }
            check_headers("sandbox.credentials", headers)?;
        }
        Ok(())
    }
}

impl SubAgent {
    fn check(&self) -> Result<(), Error> {
        web_address("sub_agent.base_url", self.base_url.as_str())?;
        within("sub_agent.max_turns", self.max_turns, 1..=10_000)?;
        within("sub_agent.timeout_seconds", self.timeout_seconds, 1..=DAY_SECONDS)?;
        check_secret("sub_agent.credential", &self.credential)?;
        if self.command.as_ref().is_some_and(Vec::is_empty) {
            return Err(Error::invalid("sub_agent.command", "must name a program"));
        }
        Ok(())
    }
}
