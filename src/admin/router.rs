//! Holds the admin listener's state, and hands each request to its handler.

use std::{net::IpAddr, sync::Arc, time::Duration};

use http::{Method, Request, request::Parts};
use hyper::body::Incoming;
use metrics_exporter_prometheus::PrometheusHandle;
use parking_lot::Mutex;
use serde_json::json;
use tokio::{sync::watch, time::sleep};

use super::{
    answer,
    auth::{AdminToken, Operator},
    changes::{self, Action},
    console,
    error::AdminError,
    health::{self, StoreCheck},
    loss, operations,
    overview::overview,
    response::{self, AdminResponse},
    scrape::MetricsExporter,
    traffic::TrafficHistory,
};
use crate::{delivery, gateway::Gateway, ledger::StoreCounts};

const ONLY_READS: AdminError = AdminError::MethodNotAllowed("GET, HEAD");

pub struct Admin {
    gateway: Arc<Gateway>,
    exporter: MetricsExporter,
    store_counts: watch::Receiver<Option<StoreCounts>>,
    token: AdminToken,
    store_check: StoreCheck,
    traffic: Mutex<TrafficHistory>,
}

impl Admin {
    pub fn new(
        gateway: Arc<Gateway>,
        metrics: PrometheusHandle,
        store_counts: watch::Receiver<Option<StoreCounts>>,
        token: Option<String>,
    ) -> Arc<Admin> {
        Arc::new(Admin {
            gateway,
            exporter: MetricsExporter::new(metrics),
            store_counts,
            token: AdminToken::new(token.as_deref()),
            store_check: StoreCheck::default(),
            traffic: Mutex::default(),
        })
    }

    pub fn set_token(&self, token: Option<String>) {
        self.token.set(token.as_deref());
    }

    /// Never ends.
    pub async fn watch(self: Arc<Self>) {
        tokio::join!(self.sample_traffic(), health::watch_store(&self.gateway, &self.store_check));
    }

    /// Samples traffic for the console, and keeps the exporter's memory bounded when nothing scrapes it.
    async fn sample_traffic(&self) {
        loop {
            // Waking on the second keeps each request in its own bar of the chart.
            let began = self.gateway.ledger.now();
            sleep(Duration::from_millis(1000 - began.0 % 1000)).await;
            self.traffic.lock().record(began, self.gateway.totals());
            self.exporter.upkeep();
        }
    }

    pub async fn handle(&self, request: Request<Incoming>, address: IpAddr) -> AdminResponse {
        response::with_security_headers(self.route(request, address).await.unwrap_or_else(AdminResponse::from))
    }

    async fn route(&self, request: Request<Incoming>, address: IpAddr) -> Result<AdminResponse, AdminError> {
        let (gateway, (head, body)) = (&*self.gateway, request.into_parts());
        let segments: Vec<_> = head.uri.path().split('/').filter(|segment| !segment.is_empty()).collect();
        match segments[..] {
            ["v1", ref call @ ..] => {
                let named = &gateway.config().settings.admin.operators;
                self.call(self.token.authenticate(&head.headers, named, address)?, call, &head, body).await
            }
            [] | ["healthz" | "readyz" | "metrics"] | ["readyz", "store"] if !is_read(&head) => Err(ONLY_READS),
            ["healthz"] => Ok(response::text("ok\n")),
            ["readyz"] => health::readiness(gateway),
            ["readyz", "store"] => health::store_readiness(gateway, &self.store_check).await,
            ["metrics"] => Ok(self.exporter.scrape(gateway)),
            [] => Ok(console::page()),
            ["console", name] if is_read(&head) => console::file(name).ok_or(AdminError::NotFound),
            _ => Err(AdminError::NotFound),
        }
    }

    async fn call(
        &self,
        operator: Operator,
        path: &[&str],
        head: &Parts,
        body: Incoming,
    ) -> Result<AdminResponse, AdminError> {
        let (gateway, ledger) = (&self.gateway, &*self.gateway.ledger);
        let post = if head.method == Method::POST { Ok(()) } else { Err(AdminError::MethodNotAllowed("POST")) };
        match *path {
            ["operations" | "overview" | "queues"] | ["operations", _] | ["operations", _, "answer"]
                if !is_read(head) =>
            {
                Err(ONLY_READS)
            }
            ["overview"] => {
                let (counts, writable) = (*self.store_counts.borrow(), self.store_check.was_writable());
                Ok(overview(gateway, &operator, counts, writable, &mut self.traffic.lock()))
            }
            ["queues"] => Ok(response::json(&json!({"queues": delivery::statuses(gateway)}))),
            ["operations"] => operations::list(ledger, head.uri.query()).await,
            ["operations", id] => operations::show(ledger, id).await,
            ["operations", id, "answer"] => answer::show(gateway, operator.privileged()?, id, head.uri.query()).await,
            ["operations", id, action] => {
                let action: Action = action.parse().map_err(|_| AdminError::NotFound)?;
                changes::change(gateway, post.and(operator.privileged())?, id, action, body).await
            }
            ["store", "accept-loss"] => loss::accept(ledger, post.and(operator.privileged())?, body).await,
            _ => Err(AdminError::NotFound),
        }
    }
}

fn is_read(head: &Parts) -> bool {
    matches!(head.method, Method::GET | Method::HEAD)
}
