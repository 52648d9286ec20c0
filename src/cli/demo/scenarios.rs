//! Loses a reply in three scenarios, and prints what the client saw and how often it was charged.

use std::{net::SocketAddr, path::Path, time::Duration};

use bytes::Bytes;
use http::{Request, Response};
use tokio::time::sleep;

use super::service::PaymentService;
use crate::cli::faults::Fault;
use crate::{
    cli::terminal::{counted, print},
    config::Source,
    server::{Server, block_on},
    upstream::fetch,
};

const CLIENT_TIMEOUT: Duration = Duration::from_secs(1);
const PAUSE_BEFORE_RETRY: Duration = Duration::from_millis(750);
const LATE: Fault = Fault::DelayResponse(Duration::from_millis(1250));
/// On a slow machine, a retry that overtakes the late reply waits for it.
const SETTINGS: &str = "{listen: '127.0.0.1:0', admin: {listen: '127.0.0.1:0'}, defaults: {wait: 30s}}";

pub fn run() -> Result<(), String> {
    let folder = tempfile::tempdir().map_err(|error| format!("cannot make a temporary folder: {error}"))?;
    block_on(run_scenarios(folder.path()))
}

async fn run_scenarios(folder: &Path) -> Result<(), String> {
    let service =
        PaymentService::start().await.map_err(|error| format!("cannot start the payment service: {error}"))?;
    let overrides = vec![
        ("upstreams.default.url", format!("http://{}", service.address)),
        ("state_dir", folder.display().to_string()),
        ("store.url", format!("sqlite:{}", folder.join("demo.db").display())),
    ];
    let config = Source { file: None, overrides }.parse(SETTINGS, &|_| None).map_err(|error| error.to_string())?;
    let gateway = Server::start(config)?;

    print(["A payment service charges the card, and then its reply is lost. The client retries."])?;
    let scenarios = [
        ("Without oncegate", service.address, LATE),
        ("With oncegate, the reply comes too late", gateway.address(), LATE),
        ("With oncegate, the reply never comes", gateway.address(), Fault::LoseResponse),
    ];
    for (order, (title, address, fault)) in (1..).zip(scenarios) {
        print(["", title])?;
        service.faults.inject(fault);
        let path = format!("/orders/{order}/pay");
        print([format!("  POST {path}   {}", pay(address, &path, CLIENT_TIMEOUT).await?)])?;
        sleep(PAUSE_BEFORE_RETRY).await;
        print([format!("  POST {path}   {}", pay(address, &path, CLIENT_TIMEOUT * 30).await?)])?;
        print([format!("  The service's ledger: {}", counted(service.charges_for(&path), "charge"))])?;
    }
    gateway.drain().await
}

/// What the client saw.
async fn pay(server: SocketAddr, path: &str, timeout: Duration) -> Result<String, String> {
    let request = Request::post("/").header("Idempotency-Key", path).body(Bytes::from(r#"{"amount": 4200}"#));
    let (url, request) = (format!("http://{server}{path}").parse()?, request.map_err(|error| error.to_string())?);
    Ok(fetch(&url, request, timeout, 4096).await.map_or_else(|cause| cause, |answer| describe(&answer)))
}

fn describe(answer: &Response<Option<Bytes>>) -> String {
    let (status, body) = (answer.status().as_u16(), answer.body().as_deref().unwrap_or_default());
    let problem: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
    match (problem["code"].as_str(), problem["state"].as_str(), answer.headers().contains_key("idempotent-replayed")) {
        (Some(code), Some(state), _) => format!("{status} {code}, state: {state}"),
        (_, _, true) => format!("{status} {}, replayed", String::from_utf8_lossy(body)),
        _ => format!("{status} {}", String::from_utf8_lossy(body)),
    }
}
