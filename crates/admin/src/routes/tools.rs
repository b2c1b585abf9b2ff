//! What a gateway or a capability offers, and trying a policy without making a call.

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tollgate_catalog::{Autonomy, CallerFacts, Entry, Policy, Source, Toolbox, Verdict};
use tollgate_model::{Caller, CapabilityName, Price};
use tollgate_tool::Arguments;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::Routes;
use crate::Admin;
use crate::access::{Operator, Within};
use crate::problem::Reply;
use crate::request::{Body, Page, Paging, Params};

/// The end of the one `POST` path that changes nothing.
pub(crate) const POLICY_TEST_SUFFIX: &str = "/policy/test";

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(list_tools)).routes(routes!(test_policy))
}

#[derive(Serialize, ToSchema)]
pub(super) struct ToolSummary {
    /// The wire name, which prices and rules match.
    name: String,
    /// What its own capability calls it.
    original_name: String,
    description: Option<String>,
}

impl From<&Entry> for ToolSummary {
    fn from(entry: &Entry) -> Self {
        let spec = &entry.tool.spec;
        Self {
            name: entry.name.clone(),
            original_name: spec.name.clone(),
            description: spec.description.clone(),
        }
    }
}

pub(super) fn summaries(source: Source) -> Vec<ToolSummary> {
    Toolbox::of(source).entries().iter().map(|entry| ToolSummary::from(&**entry)).collect()
}

#[derive(Serialize, ToSchema)]
struct GatewayTool {
    #[serde(flatten)]
    summary: ToolSummary,
    capability: CapabilityName,
    price: Price,
    /// The loop breaker's limit.
    per_minute: Option<u32>,
    input_schema: Value,
}

/// List a gateway's tools by wire name, with their prices
#[utoipa::path(get, path = "/v1/accounts/{account}/gateways/{gateway}/tools", params(Paging), responses((status = OK, body = Page<GatewayTool>)))]
async fn list_tools(
    within: Within,
    State(admin): State<Admin>,
    Params(paging): Params<Paging>,
) -> Reply<Page<GatewayTool>> {
    let gateway = admin.gateway(&within)?;
    let entries = paging.select(gateway.toolbox().entries(), |entry| entry.name.clone())?;
    Ok(Json(entries.map(|entry| GatewayTool {
        summary: ToolSummary::from(&**entry),
        capability: entry.source.capability().clone(),
        price: entry.price,
        per_minute: entry.per_minute,
        input_schema: entry.schema().value().clone(),
    })))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct PolicyTest {
    /// A wire name.
    tool: String,
    #[serde(default)]
    arguments: Map<String, Value>,
    #[serde(default = "someone")]
    caller: Caller,
    claims: Option<Map<String, Value>>,
    /// A policy to try in place of the gateway's.
    autonomy: Option<Autonomy>,
}

fn someone() -> Caller {
    "someone".parse().expect("a valid caller")
}

#[derive(Serialize, ToSchema)]
struct PolicyResult {
    #[serde(flatten)]
    verdict: Verdict,
    /// What `tools/list` would say to this caller.
    outcome: &'static str,
    /// Null when the gateway has no such tool.
    price: Option<Price>,
    /// Why the call would be refused before it reached the policy.
    invalid_arguments: Option<String>,
}

/// Ask what the policy would decide, without running or charging anything
#[utoipa::path(post, path = "/v1/accounts/{account}/gateways/{gateway}/policy/test", request_body = PolicyTest, responses((status = OK, body = PolicyResult)))]
async fn test_policy(
    _: Operator,
    within: Within,
    State(admin): State<Admin>,
    Body(test): Body<PolicyTest>,
) -> Reply<PolicyResult> {
    let gateway = admin.gateway(&within)?;
    test.autonomy.iter().try_for_each(Autonomy::check)?;
    let policy = Policy::new(test.autonomy.as_ref().or(gateway.settings.autonomy.as_ref()))
        .for_tool(&test.tool);
    let (arguments, claims) = (Arguments::from(test.arguments), test.claims.map(Value::Object));
    let facts = CallerFacts { caller: &test.caller, claims: claims.as_ref() };
    let entry = gateway.toolbox().get(&test.tool);
    Ok(Json(PolicyResult {
        invalid_arguments: entry
            .and_then(|entry| entry.validate(&arguments).err())
            .map(|error| error.to_string()),
        verdict: policy.judge(&test.tool, arguments.value(), facts),
        outcome: policy.outcome(&test.tool, facts).as_str(),
        price: entry.map(|entry| entry.price),
    }))
}
