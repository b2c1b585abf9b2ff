//! The autonomy policy: whether a call may run, and what a listing can promise about that.

mod condition;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use globset::GlobMatcher;
use serde::Serialize;
use serde_json::Value;
use tollgate_model::Caller;
use utoipa::ToSchema;

pub(crate) use self::condition::Condition;
use self::condition::Inputs;
use crate::{Autonomy, Effect};

/// What a policy may know of who is calling.
#[derive(Debug, Clone, Copy)]
pub struct CallerFacts<'a> {
    pub caller: &'a Caller,
    /// Of its OAuth token.
    pub claims: Option<&'a Value>,
}

/// A decision, with its grounds.
#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct Verdict {
    pub effect: Effect,
    /// The position of the rule that decided, from 0. None when the default did.
    pub rule: Option<usize>,
    /// Why that rule's expression failed, which denies.
    pub error: Option<String>,
}

/// What `tools/list` says will happen to a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Ungated,
    Allow,
    Deny,
    MayDenyOnArgs,
}

impl Outcome {
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Ungated => "ungated",
            Self::Allow => "allow",
            Self::Deny => "deny",
            Self::MayDenyOnArgs => "may_deny_on_args",
        }
    }
}

struct CompiledRule {
    position: usize,
    tool: GlobMatcher,
    when: Option<Result<Condition, String>>,
    effect: Effect,
}

/// A gateway's policy, compiled.
pub struct Policy {
    default: Option<Effect>,
    rules: Vec<Arc<CompiledRule>>,
}

impl Policy {
    pub fn new(autonomy: Option<&Autonomy>) -> Self {
        let rules = autonomy.iter().flat_map(|autonomy| &autonomy.rules).enumerate();
        let rules = rules.map(|(position, rule)| {
            let when = rule.when.as_deref().map(Condition::compile);
            Arc::new(CompiledRule {
                position,
                tool: rule.tool.matcher(),
                when,
                effect: rule.effect,
            })
        });
        Self { default: autonomy.map(|autonomy| autonomy.default), rules: rules.collect() }
    }

    /// The part that concerns one wire name, so that no glob is matched during a call.
    pub fn for_tool(&self, name: &str) -> ToolPolicy {
        let rules = self.rules.iter().filter(|rule| rule.tool.is_match(name));
        ToolPolicy { default: self.default, rules: rules.cloned().collect() }
    }
}

/// The rules whose glob matches one tool.
pub struct ToolPolicy {
    /// None when the gateway has no policy.
    default: Option<Effect>,
    rules: Box<[Arc<CompiledRule>]>,
}

impl CompiledRule {
    /// None when the rule does not apply.
    fn verdict(&self, inputs: &Inputs<'_>) -> Option<Verdict> {
        let rule = Some(self.position);
        let holds = match &self.when {
            None => Ok(true),
            Some(Ok(condition)) => condition.holds(inputs),
            Some(Err(error)) => Err(error.clone()),
        };
        match holds {
            Ok(holds) => holds.then_some(Verdict { effect: self.effect, rule, error: None }),
            Err(error) => Some(Verdict { effect: Effect::Deny, rule, error: Some(error) }),
        }
    }
}

impl ToolPolicy {
    pub fn judge(&self, tool: &str, arguments: &Value, facts: CallerFacts<'_>) -> Verdict {
        let inputs = Inputs::new(tool, arguments, facts);
        let default = Verdict { effect: self.default.unwrap_or_default(), rule: None, error: None };
        self.rules.iter().find_map(|rule| rule.verdict(&inputs)).unwrap_or(default)
    }

    pub fn outcome(&self, tool: &str, facts: CallerFacts<'_>) -> Outcome {
        let Some(mut last_word) = self.default else { return Outcome::Ungated };
        let inputs = Inputs::new(tool, &Value::Null, facts);
        // A rule that reads the arguments can always deny, since its expression can fail.
        let (mut may_allow, mut may_deny) = (false, false);
        for rule in &self.rules {
            if matches!(&rule.when, Some(Ok(condition)) if condition.reads_arguments) {
                may_allow |= rule.effect == Effect::Allow;
                may_deny = true;
            } else if let Some(verdict) = rule.verdict(&inputs) {
                last_word = verdict.effect;
                break;
            }
        }
        match (last_word == Effect::Allow, may_allow, may_deny) {
            (true, _, false) => Outcome::Allow,
            (false, false, _) => Outcome::Deny,
            _ => Outcome::MayDenyOnArgs,
        }
    }
}
