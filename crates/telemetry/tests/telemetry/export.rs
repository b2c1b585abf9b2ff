use std::process::Output;

use serde_json::Value;
use tollgate_model::{CallId, CallOutcome, Credits};
use tollgate_telemetry::{self as telemetry, LogFormat, McpRequest, TraceContext};

use crate::collector::{self, attribute};

const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";
const PROTOCOL: &str = "OTEL_EXPORTER_OTLP_PROTOCOL";
const CALLERS: &str = "00-11111111111111111111111111111111-2222222222222222-01";

#[tokio::test]
#[ignore = "the process that the other tests start"]
async fn server() {
    let _telemetry = telemetry::init(LogFormat::Json, "warn", "node-1").unwrap();
    let traceparent = std::env::var("TRACEPARENT").ok();
    for _ in 0..std::env::var("CALLS").map_or(1, |calls| calls.parse().unwrap()) {
        let trace = TraceContext::begin(traceparent.as_deref());
        let request =
            McpRequest { method: "tools/call", tool: Some("add"), id: Some("7"), revision: "r" };
        let root = trace.request_span(&request);
        drop(telemetry::child_span(&root, "hold"));
        drop(tracing::info_span!(parent: &root, "a library's span"));
        let remote = TraceContext::resume(&trace.within(&root).traceparent()).span("execute");
        telemetry::record_rpc_error(&telemetry::client_span(&remote, "tools/call", "sum"), -32603);
        telemetry::record_tenant(&root, &"acme".parse().unwrap(), &"main".parse().unwrap());
        telemetry::record_call(&root, CallId::mint(), CallOutcome::ToolError, Credits(3));
        let log = async {
            tracing::info!("below the level");
            tracing::warn!(recorded = trace.trace_id_hex(), sampled = trace.sampled(), "called");
        };
        trace.scope(log).await;
    }
}

async fn run(variables: &[(&str, &str)]) -> Output {
    let mut command = tokio::process::Command::new(std::env::current_exe().unwrap());
    command.args(["--ignored", "--exact", "export::server", "--nocapture"]);
    command.env_clear().envs(variables.iter().copied()).output().await.unwrap()
}

/// The log line of each call.
async fn serve(variables: &[(&str, &str)]) -> Vec<Value> {
    let output = run(variables).await;
    let log = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{log}");
    let lines = log.lines().map(|line| serde_json::from_str::<Value>(line).expect(line));
    lines.filter(|line| line["target"] == module_path!()).collect()
}

fn hex(id: &[u8]) -> String {
    id.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[tokio::test]
async fn a_call_arrives_as_one_tree_over_either_protocol() {
    for protocol in ["grpc", "http/protobuf"] {
        let (url, received) = collector::start().await;
        let headers = ("OTEL_EXPORTER_OTLP_HEADERS", "x-team=blue");
        let log = serve(&[(ENDPOINT, &url), (PROTOCOL, protocol), headers]).await;
        let received = received.lock().unwrap();
        assert_eq!(received.headers["x-team"], "blue");
        assert_eq!(attribute(&received.resource, "service.name"), "tollgate");
        assert_eq!(attribute(&received.resource, "service.instance.id"), "node-1");

        assert_eq!(received.spans.len(), 4);
        assert!(received.spans.iter().all(|span| hex(&span.trace_id) == log[0]["recorded"]));
        let [root, hold, execute, upstream] =
            ["tools/call add", "hold", "execute", "tools/call sum"]
                .map(|name| received.spans.iter().find(|span| span.name == name).expect(name));
        assert!(root.parent_span_id.is_empty());
        assert_eq!(hold.parent_span_id, root.span_id);
        assert_eq!(execute.parent_span_id, root.span_id);
        assert_eq!(upstream.parent_span_id, execute.span_id);
        assert_eq!(attribute(&upstream.attributes, "error.type"), "-32603");
        for (key, value) in [
            ("mcp.method.name", "tools/call"),
            ("gen_ai.tool.name", "add"),
            ("jsonrpc.request.id", "7"),
            ("error.type", "tool_error"),
            ("tollgate.account", "acme"),
            ("tollgate.cost", "3"),
        ] {
            assert_eq!(attribute(&root.attributes, key), value);
        }
    }
}

#[tokio::test]
async fn the_callers_trace_is_continued() {
    let (url, received) = collector::start().await;
    serve(&[(ENDPOINT, &url), ("TRACEPARENT", CALLERS), ("OTEL_SERVICE_NAME", "edge")]).await;
    let received = received.lock().unwrap();
    let root = received.spans.iter().find(|span| span.name == "tools/call add").unwrap();
    assert_eq!(format!("00-{}-{}-01", hex(&root.trace_id), hex(&root.parent_span_id)), CALLERS);
    assert_eq!(attribute(&received.resource, "service.name"), "edge");
}

#[tokio::test]
async fn a_ratio_keeps_whole_traces_and_every_log_line_has_its_id() {
    let (url, received) = collector::start().await;
    let ratio = [("OTEL_TRACES_SAMPLER", "traceidratio"), ("OTEL_TRACES_SAMPLER_ARG", "0.1")];
    let log = serve(&[(ENDPOINT, &url), ratio[0], ratio[1], ("CALLS", "400")]).await;
    assert_eq!(log.len(), 400);
    assert!(log.iter().all(|line| line["trace_id"] == line["recorded"]));
    let sampled = log.iter().filter(|line| line["sampled"] == true).count();
    assert!((5..100).contains(&sampled), "{sampled}");
    assert_eq!(received.lock().unwrap().spans.len(), 4 * sampled);
}

#[tokio::test]
async fn nothing_is_recorded_without_a_collector_or_against_a_setting_or_the_caller() {
    let (url, received) = collector::start().await;
    let unsampled = CALLERS.replace("-01", "-00");
    for variables in [
        &[("TRACEPARENT", CALLERS)][..],
        &[(ENDPOINT, &url), ("OTEL_SDK_DISABLED", "TRUE")],
        &[(ENDPOINT, &url), ("TRACEPARENT", &unsampled)],
    ] {
        assert_eq!(serve(variables).await[0]["sampled"], false, "{variables:?}");
    }
    assert!(received.lock().unwrap().spans.is_empty());
}

#[tokio::test]
async fn a_collector_that_never_answers_does_not_keep_the_process_alive() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    for protocol in ["grpc", "http/protobuf"] {
        let a_day = ("OTEL_EXPORTER_OTLP_TIMEOUT", "86400000");
        let log = serve(&[(ENDPOINT, &url), (PROTOCOL, protocol), a_day, ("CALLS", "1000")]).await;
        assert_eq!(log.len(), 1000);
    }
}

#[tokio::test]
async fn an_unknown_protocol_is_named() {
    let (url, _) = collector::start().await;
    let output = run(&[(ENDPOINT, &url), (PROTOCOL, "thrift")]).await;
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("thrift"));
}
