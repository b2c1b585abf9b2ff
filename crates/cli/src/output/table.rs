//! Replies as tables.

use comfy_table::{CellAlignment, Table, presets};
use serde_json::Value;

use super::escape;
use crate::input::leaves;

/// A heading, and the JSON pointer of what stands under it. `|` separates pointers to try in turn,
/// and a final `#` counts a list's members.
pub type Column = (&'static str, &'static str);

/// Fits the longest subject or id, so that those can always be copied.
const MAX_CELL_CHARS: usize = 256;

/// A value on one line.
pub fn cell(value: &Value) -> String {
    let text = match value {
        Value::Null => "-".into(),
        Value::String(text) => text.clone(),
        Value::Array(items) if items.is_empty() => "-".into(),
        // Of a list of tools, the names are enough.
        Value::Array(items) => {
            let name = |item: &Value| cell(item.get("name").unwrap_or(item));
            return items.iter().map(name).collect::<Vec<_>>().join(", ");
        }
        Value::Object(cap) if cap.contains_key("credits") && cap.contains_key("per") => {
            format!("{}/{}", cap["credits"], cell(&cap["per"]))
        }
        other => other.to_string(),
    };
    match text.char_indices().nth(MAX_CELL_CHARS) {
        Some((end, _)) => escape::one_line(&text[..end]) + "…",
        None => escape::one_line(&text),
    }
}

pub fn cells(item: &Value, columns: &[Column]) -> impl Iterator<Item = String> {
    columns.iter().map(|(_, place)| {
        let mut found = place.trim_end_matches('#').split('|').filter_map(|at| item.pointer(at));
        match found.find(|value| !value.is_null()) {
            Some(Value::Array(items)) if place.ends_with('#') => items.len().to_string(),
            found => cell(found.unwrap_or(&Value::Null)),
        }
    })
}

pub fn rows(items: &[Value], columns: &[Column]) -> String {
    let mut table = Table::new();
    table.set_header(columns.iter().map(|(heading, _)| heading));
    for item in items {
        table.add_row(cells(item, columns));
    }
    for (column, (_, pointer)) in table.column_iter_mut().zip(columns) {
        if items.iter().any(|item| item.pointer(pointer).is_some_and(Value::is_number)) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    plain(table)
}

/// A row for each field, under the name that `FIELD=VALUE` takes.
pub fn fields(record: &Value) -> String {
    let mut table = Table::new();
    for (field, value) in leaves(record) {
        table.add_row([escape::one_line(&field), cell(value)]);
    }
    plain(table)
}

fn plain(mut table: Table) -> String {
    for column in table.load_style(presets::NOTHING).column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_tenants_text_cannot_add_a_row() {
        let items = [json!({"who": "a\nroot", "cost": 5}), json!({"cost": 12345, "tools": [1, 2]})];
        let columns = [("WHO", "/who"), ("COST", "/cost"), ("TOOLS", "/tools#")];
        let expected = "WHO       COST  TOOLS\na\\nroot      5  -\n-        12345  2";
        assert_eq!(rows(&items, &columns), expected);
    }
}
