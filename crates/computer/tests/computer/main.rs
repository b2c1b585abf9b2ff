//! The tools, in real sandboxes.

mod commands;
mod computer;
mod editing;
mod files;
mod network;
mod snapshots;
mod viewing;

tollgate_sandbox::enter_before_main!();

#[test]
fn every_tool_is_described_and_has_a_valid_object_schema() {
    let tools: Vec<_> =
        tollgate_computer::tools().into_iter().flat_map(|(_, tools)| tools).collect();
    assert_eq!(tools.len(), 16);
    for tool in tools {
        let schema = &tool.spec.input_schema;
        assert!(jsonschema::meta::is_valid(schema) && schema["type"] == "object", "{schema}");
        assert!(!schema.to_string().contains("$ref"), "{schema}");
        assert!(tool.spec.description.is_some_and(|text| !text.contains('\n')), "{schema}");
        for property in schema["properties"].as_object().unwrap().values() {
            assert!(
                property["description"].as_str().is_some_and(|text| !text.contains('\n')),
                "{property}"
            );
        }
    }
}
