//! A rule's `when`: a CEL expression, compiled and run within fixed limits.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

use cel::common::ast::{EntryExpr, Expr, IdedEntryExpr};
use cel::common::types::{
    CelBool, CelDouble, CelInt, CelList, CelMap, CelMapKey, CelNull, CelString, CelUInt,
};
use cel::common::value::{CowVal, Val};
use cel::context::VariableResolver;
use cel::{Context, Deadline, Env, IdedExpr, RuntimeOptions};
use serde_json::Value;

use super::CallerFacts;
use crate::excerpt;

const MAX_BYTES: usize = 4_096;
const MAX_DEPTH: u16 = 32;
/// Over all of an expression's loops.
const MAX_ITERATIONS: u64 = 100_000;
/// Checked in loops only, where one step (a regex over a long text) can itself be slow.
const MAX_TIME: Duration = Duration::from_millis(250);
/// The generated parser takes a dozen large frames for each level of nesting.
const PARSER_STACK_BYTES: usize = 32 << 20;

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    env.add_extension(cel::extensions::strings).expect("it extends the standard library");
    env.set_options(RuntimeOptions::default().with_max_iterations(MAX_ITERATIONS));
    Arc::new(env)
});

pub(crate) struct Condition {
    expression: IdedExpr,
    pub(super) reads_arguments: bool,
}

impl Condition {
    pub(crate) fn compile(source: &str) -> Result<Self, String> {
        if source.len() > MAX_BYTES {
            return Err(format!("an expression may have {MAX_BYTES} bytes at most"));
        }
        let parse = || {
            let parsed = ENV.parser().max_recursion_depth(MAX_DEPTH).parse(source);
            parsed.map_err(|errors| format!("not valid CEL: {}", excerpt(errors)))
        };
        let expression = std::thread::scope(|scope| {
            std::thread::Builder::new()
                .stack_size(PARSER_STACK_BYTES)
                .spawn_scoped(scope, parse)
                .map_err(|error| format!("the parser could not start: {error}"))?
                .join()
                .unwrap_or_else(|_| Err("not valid CEL".into()))
        })?;
        if depth(&expression) > MAX_DEPTH {
            return Err(format!("an expression may nest {MAX_DEPTH} levels at most"));
        }
        Ok(Self { reads_arguments: expression.references().has_variable("args"), expression })
    }

    pub(super) fn holds(&self, inputs: &Inputs<'_>) -> Result<bool, String> {
        let deadline = Deadline::after(MAX_TIME);
        let mut context = Context::with_env(Arc::clone(&ENV));
        context.set_variable_resolver(inputs);
        context.set_interrupt(&deadline);
        match catch_unwind(AssertUnwindSafe(|| context.resolve(&self.expression))) {
            Ok(Ok(cel::Value::Bool(holds))) => Ok(holds),
            Ok(Ok(_)) => Err("its value is not true or false".into()),
            Ok(Err(error)) => Err(excerpt(error)),
            Err(_) => Err("it could not be evaluated".into()),
        }
    }
}

/// How deep evaluation recurses. The parser's own limit does not count what macros expand to.
fn depth(expression: &IdedExpr) -> u16 {
    fn parts(entry: &IdedEntryExpr) -> Vec<&IdedExpr> {
        match &entry.expr {
            EntryExpr::StructField(field) => vec![&field.value],
            EntryExpr::MapEntry(entry) => vec![&entry.key, &entry.value],
        }
    }
    let children: Vec<&IdedExpr> = match &expression.expr {
        Expr::Call(call) => call.target.as_deref().into_iter().chain(&call.args).collect(),
        Expr::Comprehension(each) => {
            vec![&each.iter_range, &each.accu_init, &each.loop_cond, &each.loop_step, &each.result]
        }
        Expr::List(list) => list.elements.iter().collect(),
        Expr::Map(map) => map.entries.iter().flat_map(parts).collect(),
        Expr::Struct(record) => record.entries.iter().flat_map(parts).collect(),
        Expr::Select(select) => vec![&select.operand],
        Expr::Unspecified | Expr::Ident(_) | Expr::Literal(_) => Vec::new(),
    };
    1 + children.into_iter().map(depth).max().unwrap_or(0)
}

/// An expression's variables. Each is converted when it is first read, and its text is borrowed.
pub(super) struct Inputs<'a> {
    tool: &'a str,
    facts: CallerFacts<'a>,
    arguments: &'a Value,
    converted_arguments: OnceLock<Box<dyn Val + 'a>>,
    converted_claims: OnceLock<Box<dyn Val + 'a>>,
}

impl<'a> Inputs<'a> {
    pub(super) fn new(tool: &'a str, arguments: &'a Value, facts: CallerFacts<'a>) -> Self {
        let (converted_arguments, converted_claims) = Default::default();
        Self { tool, facts, arguments, converted_arguments, converted_claims }
    }
}

impl VariableResolver for Inputs<'_> {
    fn resolve<'b>(&'b self, variable: &str) -> Option<CowVal<'b, 'b>> {
        let value = match variable {
            "tool" => return Some(CowVal::owned(CelString::from(self.tool))),
            "caller" => return Some(CowVal::owned(CelString::from(self.facts.caller.as_str()))),
            "args" => self.converted_arguments.get_or_init(|| convert(self.arguments)),
            "claims" => self.converted_claims.get_or_init(|| match self.facts.claims {
                Some(claims) => convert(claims),
                None => Box::new(CelMap::from(HashMap::new())),
            }),
            _ => return None,
        };
        Some(CowVal::Borrowed(&**value))
    }
}

/// Whole numbers become `int`, as CEL's own literals are, so that `args.count + 1` works.
fn convert<'a>(value: &'a Value) -> Box<dyn Val + 'a> {
    match value {
        Value::Null => Box::new(CelNull),
        Value::Bool(value) => Box::new(CelBool::from(*value)),
        Value::Number(number) => match (number.as_i64(), number.as_u64()) {
            (Some(number), _) => Box::new(CelInt::from(number)),
            (_, Some(number)) => Box::new(CelUInt::from(number)),
            _ => Box::new(CelDouble::from(number.as_f64().unwrap_or(f64::NAN))),
        },
        Value::String(text) => Box::new(CelString::from(text.as_str())),
        Value::Array(items) => {
            Box::new(CelList::from(items.iter().map(convert).collect::<Vec<_>>()))
        }
        Value::Object(members) => {
            let members =
                members.iter().map(|(key, value)| (CelMapKey::from(key.as_str()), convert(value)));
            Box::new(CelMap::from(members.collect::<HashMap<_, _>>()))
        }
    }
}
