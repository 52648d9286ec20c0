//! Where traces go, from the settings or from the `OTEL_` variables. The SDK reads the other variables itself.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{HttpUrl, file::Environment, section::Section};

const TRACES_PATH: &str = "/v1/traces";

#[derive(Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TracingSettings {
    /// The collector's OTLP/HTTP address, such as `http://collector:4318`.
    pub otlp: Option<HttpUrl>,
    /// The share of new traces that is kept, from 0 to 1. A caller's `traceparent` decides for its own trace.
    pub sample: Option<f64>,
}

/// Leaves `otlp` the URL that spans are posted to, or else `tracing` unset. A platform may set the variables for all
/// its programs, so a fault in them never stops the gateway.
pub(super) fn check_tracing(tracing: &mut Option<TracingSettings>, section: &Section, environment: Environment) {
    let variable = |name: &str| environment(name).filter(|value| !value.is_empty());
    let is_asked_for = tracing.is_some();
    let TracingSettings { otlp, sample } = tracing.take().unwrap_or_default();
    section.require(sample.is_none_or(|share| (0.0..=1.0).contains(&share)), "sample", "must be from 0 to 1");
    let otlp = match otlp.map(with_traces_path).map(Ok).or_else(|| collector_in(&variable)) {
        Some(Ok(otlp)) => otlp,
        Some(Err(cause)) => return section.warn("otlp", format!("no traces are sent: {cause}")),
        None => {
            let cause = "name a collector here, or in OTEL_EXPORTER_OTLP_ENDPOINT";
            return section.depending_on(&["otlp"]).require(!is_asked_for, "otlp", cause);
        }
    };
    let is_disabled = variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"))
        || variable("OTEL_TRACES_EXPORTER").is_some_and(|names| !names.split(',').any(|name| name.trim() == "otlp"));
    if !is_disabled {
        *tracing = Some(TracingSettings { otlp: Some(otlp), sample });
    } else if is_asked_for {
        section.warn("otlp", "no traces are sent, as OTEL_SDK_DISABLED or OTEL_TRACES_EXPORTER asks");
    }
}

fn collector_in(variable: Environment) -> Option<Result<HttpUrl, String>> {
    let url = |name: &str| Some(variable(name)?.parse().map_err(|cause| format!("{name}: {cause}")));
    let base = || Some(url("OTEL_EXPORTER_OTLP_ENDPOINT")?.map(with_traces_path));
    let collector = url("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT").or_else(base)?;
    let protocol = variable("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL").or_else(|| variable("OTEL_EXPORTER_OTLP_PROTOCOL"));
    let is_grpc = protocol.is_some_and(|protocol| protocol == "grpc");
    Some(if is_grpc { Err("the OTEL_ variables ask for gRPC, and only HTTP is supported".into()) } else { collector })
}

fn with_traces_path(HttpUrl { origin, target }: HttpUrl) -> HttpUrl {
    let base = target.path().trim_end_matches('/').trim_end_matches(TRACES_PATH);
    let query = target.query().map(|query| format!("?{query}")).unwrap_or_default();
    HttpUrl { origin, target: format!("{base}{TRACES_PATH}{query}").parse().unwrap_or(target) }
}
