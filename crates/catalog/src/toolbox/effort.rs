//! Bounds the time and the stack that checking arguments against a tenant's schema can take.
//!
//! Only references can make that work far larger than the schema, so each is given a keyword that
//! runs before it and counts. The validator cannot be told to give up, so the keyword unwinds.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use jsonschema::{Keyword, ValidationError};
use serde_json::{Value, json};

pub(super) const KEYWORD: &str = "x-tollgate-step";
/// Half of a serving thread's stack.
const MAX_STACK_BYTES: usize = 1 << 20;

thread_local! {
    /// The references that may still be followed, and where the stack was at the start.
    static ALLOWANCE: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
}

/// Puts the keyword before every reference. That includes those inside values such as a `default`,
/// since a reference can point anywhere.
pub(super) fn count_references(schema: &mut Value) {
    match schema {
        Value::Array(items) => items.iter_mut().for_each(count_references),
        Value::Object(members) => {
            members.values_mut().for_each(count_references);
            for keyword in ["$ref", "$dynamicRef", "$recursiveRef"] {
                if members.get(keyword).is_some_and(Value::is_string) {
                    let reference = json!({keyword: members.shift_remove(keyword)});
                    if let Value::Array(all) = members.entry("allOf").or_insert(json!([])) {
                        all.extend([json!({KEYWORD: true}), reference]);
                    }
                }
            }
        }
        _ => {}
    }
}

/// `None` if `check` follows more than `references`, or follows them too deep.
pub(super) fn within<T>(references: usize, check: impl FnOnce() -> T) -> Option<T> {
    ALLOWANCE.set((references, stack_position()));
    catch_unwind(AssertUnwindSafe(check)).ok()
}

fn stack_position() -> usize {
    let here = 0u8;
    std::ptr::from_ref(std::hint::black_box(&here)).addr()
}

pub(super) struct Step;

impl<'i> Keyword<'i> for Step {
    fn validate(&self, instance: &'i Value) -> Result<(), ValidationError<'i>> {
        self.is_valid(instance);
        Ok(())
    }

    fn is_valid(&self, _: &'i Value) -> bool {
        let (left, start) = ALLOWANCE.get();
        if left == 0 || start.abs_diff(stack_position()) > MAX_STACK_BYTES {
            resume_unwind(Box::new(()));
        }
        ALLOWANCE.set((left - 1, start));
        true
    }
}
