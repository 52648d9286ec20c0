//! Sends spans to a collector from a thread of their own. Their queue is bounded, and drops what does not fit.

use std::{env, fmt, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Request, Response};
use opentelemetry::{KeyValue, trace::TracerProvider};
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::{SpanExporter, WithHttpConfig};
use opentelemetry_sdk::{
    Resource,
    trace::{Sampler, SdkTracerProvider},
};
use tokio::runtime::Handle;

use crate::{
    config::{HttpUrl, TracingSettings},
    gateway::Gateway,
    telemetry::{Throttle, install_tracer},
};

const EXPORT_TIMEOUT: Duration = Duration::from_secs(10);
const LAST_EXPORT_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_ANSWER: usize = 64 << 10;

pub struct Traces(Option<SdkTracerProvider>);

impl Traces {
    pub fn start(gateway: &Arc<Gateway>) -> Traces {
        let Some(TracingSettings { otlp: Some(url), sample }) = gateway.config().settings.tracing.clone() else {
            return Traces(None);
        };
        let collector =
            Collector { url, gateway: gateway.clone(), runtime: Handle::current(), failure_log: Throttle::default() };
        let exporter = match SpanExporter::builder().with_http().with_http_client(collector).build() {
            Ok(exporter) => exporter,
            Err(error) => {
                tracing::warn!(cause = error.to_string(), "no traces are sent");
                return Traces(None);
            }
        };
        let mut provider = SdkTracerProvider::builder().with_batch_exporter(exporter).with_resource(resource());
        if let Some(share) = sample {
            provider = provider.with_sampler(Sampler::ParentBased(Box::new(Sampler::TraceIdRatioBased(share))));
        }
        let provider = provider.build();
        install_tracer(provider.tracer("oncegate"));
        Traces(Some(provider))
    }

    /// Sends what is queued, if the collector takes it soon.
    pub async fn flush(self) {
        if let Some(provider) = self.0 {
            _ = tokio::task::spawn_blocking(move || provider.shutdown_with_timeout(LAST_EXPORT_TIMEOUT)).await;
        }
    }
}

fn resource() -> Resource {
    let resource = Resource::builder().with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
    let is_named = env::var("OTEL_SERVICE_NAME").is_ok_and(|name| !name.is_empty())
        || env::var("OTEL_RESOURCE_ATTRIBUTES").is_ok_and(|attributes| attributes.contains("service.name"));
    if is_named { resource.build() } else { resource.with_service_name("oncegate").build() }
}

/// Lends the exporter the client that the gateway uses for its other calls.
struct Collector {
    url: HttpUrl,
    gateway: Arc<Gateway>,
    runtime: Handle,
    failure_log: Throttle,
}

#[async_trait::async_trait]
impl HttpClient for Collector {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let (url, gateway) = (self.url.clone(), self.gateway.clone());
        let export = async move {
            gateway.config().pool_for(&url.origin).fetch(&url, request, EXPORT_TIMEOUT, MAX_ANSWER).await
        };
        let answer = self.runtime.spawn(export).await?;
        let cause = match &answer {
            Ok(answer) => Some(answer.status()).filter(|it| !it.is_success()).map(|it| format!("it answered {it}")),
            Err(cause) => Some(cause.clone()),
        };
        if cause.is_some() && self.failure_log.is_due() {
            tracing::warn!(cause, "the collector did not take the traces");
        }
        Ok(answer?.map(Option::unwrap_or_default))
    }
}

impl fmt::Debug for Collector {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("Collector")
    }
}
