//! Traces, as a collector receives them.

use opentelemetry_proto::tonic::{
    collector::trace::v1::ExportTraceServiceRequest,
    common::v1::{KeyValue, any_value::Value as Attribute},
    trace::v1::{Span, span::SpanKind},
};
use prost::Message as _;

use crate::support::*;

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const CALLER: &str = "00f067aa0ba902b7";

fn collector() -> Backend {
    let collector = Backend::start();
    collector.always(answer(200).body(""));
    collector
}

fn start(rig: &Rig, settings: Value, variables: &[(&str, &str)]) -> Gateway {
    let mut gate = rig.prepare(settings);
    gate.command.env("OTEL_BSP_SCHEDULE_DELAY", "20").envs(variables.iter().copied());
    gate.start()
}

fn exports(collector: &Backend) -> Vec<ExportTraceServiceRequest> {
    collector.calls().iter().map(|call| ExportTraceServiceRequest::decode(&call.body[..]).unwrap()).collect()
}

/// In the order in which they began.
fn spans(collector: &Backend, count: usize) -> Vec<Span> {
    let mut spans = eventually(|| {
        let scopes = exports(collector).into_iter().flat_map(|it| it.resource_spans).flat_map(|it| it.scope_spans);
        Some(scopes.flat_map(|scope| scope.spans).collect::<Vec<_>>()).filter(|spans| spans.len() >= count)
    });
    spans.sort_by_key(|span| span.start_time_unix_nano);
    spans
}

fn names(spans: &[Span]) -> Vec<&str> {
    spans.iter().map(|span| span.name.as_str()).collect()
}

fn attribute(attributes: &[KeyValue], name: &str) -> String {
    match attributes.iter().find(|it| it.key == name).and_then(|it| it.value.clone()?.value) {
        Some(Attribute::StringValue(text)) => text,
        Some(Attribute::IntValue(number)) => number.to_string(),
        _ => String::new(),
    }
}

fn traced(key: &str, flags: &str) -> Message {
    post(key).with("traceparent", format!("00-{TRACE}-{CALLER}-{flags}"))
}

#[test]
fn a_request_joins_its_callers_trace_with_a_span_for_the_store_and_each_try() {
    let (rig, collector) = (Rig::new(), collector());
    let routes = json!([{"path": "/charges/{id}", "retry": {"attempts": 2, "when": [503]}}]);
    let gate = start(&rig, json!({"tracing": {"otlp": collector.url()}, "routes": routes}), &[]);
    rig.backend.script([answer(503)]);
    let request = traced("secret-key", "01").to("/charges/7;jsessionid=secret?token=secret").bearer("secret");
    assert_eq!(gate.send(&request.with("tracestate", "shop=1").body(r#"{"card":"secret"}"#)).status(), 201);

    let spans = spans(&collector, 5);
    assert_eq!(names(&spans), ["POST /charges/{id}", "claim", "POST", "POST", "settle"]);
    assert!(spans.iter().all(|span| hex::encode(&span.trace_id) == TRACE));
    assert_eq!((hex::encode(&spans[0].parent_span_id), spans[0].kind()), (CALLER.into(), SpanKind::Server));
    assert!(spans[1..].iter().all(|it| it.parent_span_id == spans[0].span_id && it.kind() == SpanKind::Client));
    for (call, span) in rig.backend.calls().iter().zip(&spans[2..4]) {
        assert_eq!(call.header("traceparent").unwrap(), format!("00-{TRACE}-{}-01", hex::encode(&span.span_id)));
        assert_eq!(call.header("tracestate"), Some("shop=1"));
    }
    let said = |span: usize, names: [&str; 3]| names.map(|name| attribute(&spans[span].attributes, name));
    assert_eq!(
        said(0, ["url.path", "http.response.status_code", "oncegate.result"]),
        ["/charges/7", "201", "forwarded"]
    );
    assert_eq!(said(0, ["http.request.method", "client.address", "error.type"]), ["POST", "127.0.0.1", ""]);
    assert_eq!(said(2, ["error.type", "server.address", "http.request.resend_count"]), ["503", "127.0.0.1", ""]);
    let url = format!("{}/charges/7", rig.backend.url());
    assert_eq!(said(3, ["error.type", "url.full", "http.request.resend_count"]), ["", &url, "1"]);

    assert!(collector.calls().iter().all(|call| call.target() == "/v1/traces" && !call.text().contains("secret")));
    let resource = exports(&collector)[0].resource_spans[0].resource.clone().unwrap();
    assert_eq!(attribute(&resource.attributes, "service.name"), "oncegate");
}

#[test]
fn a_late_attempt_ends_after_its_request_and_a_replay_has_none() {
    let (rig, collector) = (Rig::new(), collector());
    let gate = start(&rig, json!({"tracing": {"otlp": collector.url()}, "defaults": {"timeout": "1s"}}), &[]);
    let hold = rig.backend.hold();
    assert_eq!(gate.post("k").outcome(), "504 upstream_timeout");
    let early = spans(&collector, 2);
    assert_eq!(names(&early), ["POST /{*path}", "claim"]);
    assert_eq!(attribute(&early[0].attributes, "error.type"), "504");
    assert_eq!(rig.backend.calls()[0].header("tracestate"), None);
    hold.release();
    gate.wait_for_state("k", "completed");
    assert!(gate.post("k").replayed());
    assert_eq!(names(&spans(&collector, 6)[2..]), ["POST", "settle", "POST /{*path}", "claim"]);
}

#[test]
fn the_sample_applies_to_new_traces_and_a_stop_sends_what_is_queued() {
    let (rig, collector) = (Rig::new(), collector());
    let settings = json!({"tracing": {"otlp": format!("{}/v1/traces", collector.url()), "sample": 0}});
    let gate = start(&rig, settings, &[("OTEL_BSP_SCHEDULE_DELAY", "3600000")]);
    for request in [post("new"), traced("unsampled", "00"), traced("sampled", "01")] {
        assert_eq!(gate.send(&request).status(), 201);
    }
    gate.signal(Signal::TERM);
    assert!(gate.wait_for_exit().success());
    assert_eq!((spans(&collector, 4).len(), collector.calls()[0].target()), (4, "/v1/traces"));
    assert!(rig.backend.calls()[1].header("traceparent").is_some_and(|it| it.contains(TRACE) && it.ends_with("-00")));
}

#[test]
fn the_standard_variables_are_enough() {
    let (rig, collector) = (Rig::new(), collector());
    let variables = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &*format!("{}/otlp/", collector.url())),
        ("OTEL_EXPORTER_OTLP_HEADERS", "x-team=pay"),
        ("OTEL_SERVICE_NAME", "front-door"),
    ];
    let gate = start(&rig, json!({}), &variables);
    gate.post("k");
    collector.wait_for(1);
    let (call, resource) = (&collector.calls()[0], exports(&collector)[0].resource_spans[0].resource.clone().unwrap());
    assert_eq!((call.target(), call.header("x-team")), ("/otlp/v1/traces", Some("pay")));
    assert_eq!(attribute(&resource.attributes, "service.name"), "front-door");
}

#[test]
fn without_a_usable_collector_the_callers_header_crosses_unchanged() {
    let (rig, collector) = (Rig::new(), collector());
    let endpoint = ("OTEL_EXPORTER_OTLP_ENDPOINT", &*collector.url());
    let cases: [(&[_], _); 4] = [
        (&[], ""),
        (&[endpoint, ("OTEL_SDK_DISABLED", "true")], ""),
        (&[endpoint, ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")], "only HTTP is supported"),
        (&[(endpoint.0, "collector")], "OTEL_EXPORTER_OTLP_ENDPOINT: expected a URL"),
    ];
    for (number, (variables, warning)) in cases.into_iter().enumerate() {
        let (gate, request) = (start(&rig, json!({}), variables), traced(&number.to_string(), "01"));
        assert_eq!(gate.send(&request).status(), 201);
        assert_eq!(rig.backend.calls()[number].header("traceparent"), request.header("traceparent"));
        gate.wait_for_log(warning);
    }
    assert_eq!(collector.count(), 0);
}

#[test]
fn a_collector_that_hangs_or_is_gone_holds_up_no_request() {
    let (rig, collector) = (Rig::new(), collector());
    let hold = collector.hold();
    let gate = start(&rig, json!({"tracing": {"otlp": collector.url()}}), &[("OTEL_BSP_MAX_QUEUE_SIZE", "8")]);
    gate.post("first");
    collector.wait_for(1);
    assert!((0..50).all(|number| gate.post(&number.to_string()).status() == 201));
    collector.listener.stop();
    hold.release();
    gate.wait_for_log("the collector did not take the traces");
    gate.signal(Signal::TERM);
    assert!(gate.wait_for_exit().success());
}

#[test]
fn settings_that_could_send_nothing_are_refused() {
    let rig = Rig::new();
    let cases = [
        (json!({"sample": 0.5}), "tracing.otlp"),
        (json!({"otlp": "http://127.0.0.1:4318", "sample": 50}), "must be from 0 to 1"),
    ];
    for (tracing, cause) in cases {
        rig.write("bad.yaml", rig.settings(json!({"tracing": tracing})));
        let checked = run(oncegate().args(["check", "--config", "bad.yaml"]).current_dir(rig.folder()), "");
        assert!(checked.code != 0 && checked.stderr.contains(cause), "{}", checked.stderr);
    }
}
