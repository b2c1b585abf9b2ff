use serde_json::{Value, json};

use crate::guests::{adder, component};
use crate::harness::{Installed, call_by, npack, reason, text};

const EVERYTHING: &str = "
package test:echo@1.0.0;
interface mirror {
    /// A figure.
    variant figure {
        /// By its radius.
        circle(f32),
        dot,
    }
    enum colour {
        /// Like blood.
        red,
        deep-blue,
    }
    flags rights { read, write }
    record everything {
        /// Whether it is on.
        on: bool,
        small: tuple<u8, s8, u16, s16, u32, s32>,
        least: s64, most: u64, ratio: f64, letter: char, full-name: string, bytes: list<u8>,
        figures: list<figure>, colour: colour, rights: rights,
        maybe: option<string>, maybe-twice: list<option<option<u8>>>,
        outcomes: list<result<u8, string>>, bare: result,
    }
    /// Gives back
    /// what it gets.
    echo: func(it: everything) -> everything;
}
world w { export mirror; }
";

/// A record this large is passed by address, both ways.
fn mirror() -> Vec<u8> {
    let echo =
        r#"(func (export "test:echo/mirror@1.0.0#echo") (param i32) (result i32) local.get 0)"#;
    component(EVERYTHING, echo)
}

fn everything() -> Value {
    json!({
        "on": true, "small": [255, -128, 65535, -32768, u32::MAX, i32::MIN],
        "least": i64::MIN, "most": u64::MAX, "ratio": 0.1, "letter": "😀", "full-name": "Zoë\n",
        "bytes": [0, 255], "figures": [{"circle": 0.1}, "dot"], "colour": "deep-blue",
        "rights": ["write"], "maybe": "so", "maybe-twice": [null, {"some": null}, {"some": 1}],
        "outcomes": [{"ok": 1}, {"err": "no"}], "bare": {"err": null},
    })
}

#[tokio::test]
async fn every_wit_type_comes_back_exactly() {
    let mirror = Installed::new(mirror()).await;
    let result = mirror.call("echo", json!({"it": everything()})).await.unwrap();
    assert_eq!(result["structuredContent"], everything());
    assert_eq!(serde_json::from_str::<Value>(text(&result)).unwrap(), everything());

    let mut sparse = everything();
    sparse.as_object_mut().unwrap().remove("maybe");
    sparse["most"] = json!(2.0);
    let result = mirror.call("echo", json!({"it": sparse})).await.unwrap();
    assert_eq!(result["structuredContent"]["maybe"], Value::Null);
    assert_eq!(result["structuredContent"]["most"], 2);
}

#[tokio::test]
async fn the_schema_and_the_call_refuse_the_same_values() {
    let mirror = Installed::new(mirror()).await;
    let schema = mirror.spec("echo")["inputSchema"].clone();
    for (field, bad) in [
        ("on", Value::Null),
        ("small", json!([256, 0, 0, 0, 0, 0])),
        ("small", json!([0])),
        ("most", json!(-1)),
        ("most", json!(1.5)),
        ("least", json!(u64::MAX)),
        ("letter", json!("ab")),
        ("figures", json!(["circle"])),
        ("colour", json!("green")),
        ("rights", json!(["run"])),
        ("maybe-twice", json!([1])),
        ("outcomes", json!([{"ok": 1, "err": "no"}])),
    ] {
        let mut arguments = json!({"it": everything()});
        arguments["it"][field] = bad;
        assert!(!jsonschema::is_valid(&schema, &arguments), "{field}");
        let (arguments, call) = (arguments.as_object().unwrap().clone().into(), call_by("acme"));
        let failure = mirror.plugin.call("echo", &arguments, &call, None).await.unwrap_err();
        assert!(failure.to_string().contains(&format!("/it/{field} ")), "{failure}");
        assert_eq!(call.started(), None);
    }
}

#[tokio::test]
async fn a_whole_number_that_was_rounded_on_the_way_is_refused() {
    let mut it = everything();
    it["most"] = json!(1e18);
    let ended = Installed::new(mirror()).await.call("echo", json!({"it": it})).await;
    assert_eq!(reason(ended), "invalid_arguments");
}

#[tokio::test]
async fn doc_comments_come_from_world_wit_or_from_the_component() {
    let mut resolve = wit_parser::Resolve::new();
    let package = resolve.push_str("world.wit", EVERYTHING).unwrap();
    let docs = wit_parser::PackageMetadata::extract(&resolve, package).encode().unwrap();
    let section = [b"\x0cpackage-docs", &docs[..]].concat();
    let header = [0, section.len() as u8 | 0x80, (section.len() >> 7) as u8];
    let embedded = [&mirror()[..], &header, &section].concat();
    let packed = npack(&[("plugin.wasm", &mirror()), ("world.wit", EVERYTHING.as_bytes())]);

    for upload in [embedded, packed] {
        let spec = Installed::new(upload).await.spec("echo");
        assert_eq!(spec["description"], "Gives back\nwhat it gets.");
        let fields = &spec["inputSchema"]["properties"]["it"]["properties"];
        assert_eq!(fields["on"]["description"], "Whether it is on.");
        assert_eq!(fields["colour"]["description"], "red: Like blood.");
        assert_eq!(fields["figures"]["items"]["description"], "A figure.");
        assert_eq!(fields["figures"]["items"]["anyOf"][0]["description"], "By its radius.");
    }
}

#[tokio::test]
async fn a_result_that_is_no_record_is_wrapped_in_an_object() {
    let adder = Installed::new(adder()).await;
    let result = adder.call("add", json!({"a": 2, "b": 3})).await.unwrap();
    assert_eq!((text(&result), &result["structuredContent"]), ("5", &json!({"result": 5})));
    let tool = &adder.inspected.tools[0];
    assert!(tool.read_only && !tool.needs_workspace);
}

#[tokio::test]
async fn an_err_and_a_number_that_json_lacks_are_tool_errors() {
    let plugin = Installed::new(component(
        "package t:t; world w {
            export check: func(fail: bool) -> result<_, string>;
            export divide: func(a: f64, b: f64) -> f64;
        }",
        r#"(data (i32.const 4) "\10\00\00\00\02") (data (i32.const 16) "no")
        (func (export "check") (param i32) (result i32) (i32.store (i32.const 0) (local.get 0)) (i32.const 0))
        (func (export "divide") (param f64 f64) (result f64) (f64.div (local.get 0) (local.get 1)))"#,
    ))
    .await;
    assert_eq!(plugin.call("check", json!({"fail": false})).await.unwrap()["isError"], false);
    let failed = plugin.call("check", json!({"fail": true})).await.unwrap();
    assert_eq!((text(&failed), &failed["isError"]), ("no", &json!(true)));
    let infinite = plugin.call("divide", json!({"a": 1, "b": 0})).await.unwrap();
    assert!(infinite["isError"] == true && text(&infinite).contains("inf"));
}

#[tokio::test]
async fn exports_that_cannot_be_tools_are_reported_and_the_rest_load() {
    let deep = format!("{}u8{}", "list<".repeat(30), ">".repeat(30));
    let plugin = Installed::new(component(
        &format!(
            "package t:t;
            interface left {{ resource file {{ constructor(); }} open: func() -> file; id: func() -> u8; }}
            world w {{
                export left;
                export right: interface {{ id: func() -> u8; }}
                export deep: func(it: {deep});
            }}"
        ),
        r#"(func (export "t:t/left#[constructor]file") (export "t:t/left#open") (result i32) unreachable)
        (func (export "t:t/left#id") (result i32) i32.const 1)
        (func (export "right#id") (result i32) i32.const 2)
        (func (export "deep") (param i32 i32))"#,
    ))
    .await;
    assert_eq!(plugin.names(), ["left-id", "right-id"]);
    assert_eq!(text(&plugin.call("right-id", json!({})).await.unwrap()), "2");
    let skipped = &plugin.inspected.skipped;
    assert_eq!(skipped.len(), 3);
    for (export, why) in [
        ("deep", "parameter it nests deeper"),
        ("t:t/left#[constructor]file", "belongs to a resource"),
        ("t:t/left#open", "result holds a resource"),
    ] {
        assert!(
            skipped.iter().any(|it| it.export == export && it.reason.contains(why)),
            "{skipped:?}"
        );
    }
}
